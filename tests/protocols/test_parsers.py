import json

from hypothesis import given
from hypothesis import strategies as st

from protocols import rpc, table
from protocols.errors import RpcError
from protocols.line_splitter import LineSplitter, TooLong

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner),
    max_leaves=6,
)


@given(st.lists(st.binary(max_size=30).map(lambda b: b.replace(b"a", b"\n")), max_size=12))
def test_lines_do_not_depend_on_how_the_bytes_were_cut(chunks):
    splitter = LineSplitter(16)
    lines = [line for chunk in [*chunks, b"\n"] for line in splitter.feed(chunk)]
    pieces = b"".join(chunks).split(b"\n")
    assert lines == [TooLong(16) if len(p) > 16 else p for p in pieces if len(p) > 16 or p.strip()]


@given(st.binary() | JSON.map(lambda value: json.dumps(value).encode()))
def test_any_line_is_a_request_or_has_an_error_that_can_be_sent(line):
    parsed = rpc.parse_request(line)
    if isinstance(parsed, rpc.Malformed):
        assert json.loads(rpc.error_line(parsed.id, parsed.error))["error"]["code"] < 0


@given(st.sampled_from(list(table.METHODS.values())), st.data())
def test_any_params_are_refused_or_survive_a_round_trip(method, data):
    names = st.sampled_from([*method.params.model_fields, "other"])
    try:
        params = method.decode_params(data.draw(st.dictionaries(names, JSON, max_size=3)))
    except RpcError as error:
        code = error.code
        assert code == -32602
    else:
        assert method.decode_params(json.loads(method.encode_params(params))) == params
