from tests.mcp_server.test_http import ACCEPT, ADD, post, session_of

SCOPE = {"tenant": "acme", "user": "kim", "permissions": ["read", "write"], "spaces": ["*"]}


def test_a_token_s_session_ends_with_it_and_not_with_its_twin(site):
    short, long = (site.http(site.keys.mint(**SCOPE, ttl=ttl)) for ttl in (60, 600))
    first, second = session_of(short), session_of(long)
    assert post(long, "tools/call", ADD, first).status_code == 404
    with short.stream("GET", "/mcp", headers=ACCEPT | first) as stream:
        site.clock.advance(61)
        assert not post(long, "tools/call", ADD, second).json()["result"].get("isError")
        assert (stream.status_code, stream.read()) == (200, b"")
    assert post(short, "tools/call", ADD, first).status_code == 401


def test_a_token_does_not_write_to_blocks_past_the_app_s_declarations(site):
    http = site.http(site.keys.mint(**SCOPE))
    assert post(http, query="?blocks=blackboard").status_code == 403
    assert post(http, query="?blocks=blackboard&read_only=true").status_code == 200
