"""tofd: the head's depth sensor."""
