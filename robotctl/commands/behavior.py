"""`robotctl behavior`: another spelling of `robotctl behaviour`."""

import copy

from robotctl.commands import behaviour

app = copy.copy(behaviour.app)
app.info = copy.copy(app.info)
app.info.help = 'The same as "behaviour".'
