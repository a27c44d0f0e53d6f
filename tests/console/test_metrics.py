import pytest
from prometheus_client.parser import text_string_to_metric_families

import crux
from tests.server.conftest import eventually


def scrape(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_take_an_admin_key_or_one_that_names_them(site):
    keys = [None, site.key(functions=["*"]), site.key(namespaces=[()])]
    keys.append(site.key(functions=["devtools.metrics"]))
    assert [site.http(key).get("/metrics").status_code for key in keys] == [401, 403, 403, 200]


def test_prometheus_and_the_bridge_count_what_clients_do(site):
    site.app.add(lambda ctx: 1, "query", odd := 'a "name" \\ on\ntwo lines')
    http, client, watcher = site.http(), site.client(), site.socket(site.key("ui", namespaces=[()]))
    for id in 1, 2:
        watcher.ask("subscribe", id=id, function="store.count", args={"namespace": ["n"]})
    for n in range(3):
        client.namespace("n").set(f"{n}", {})
        watcher.receive()
    http.post("/call/store.set", json={"key": "a", "value": {}})
    client.call(odd)
    for n in range(5):
        with pytest.raises(crux.NotFound):
            client.call(f"made-up-{n}")

    found, figures = scrape(http), client.call("devtools.metrics")
    assert found["crux_call_seconds_count", "store.set"] == 4
    assert found["crux_call_seconds_bucket", "store.set", "+Inf"] == 4
    assert found["crux_call_seconds_sum", "store.set"] == figures["calls"]["store.set"]["seconds"]
    assert found["crux_call_seconds_count", odd] == 1
    assert found["crux_call_seconds_count", "other"] == found["crux_errors_total", "not_found"] == 5
    assert not any("made-up" in str(name) for name in found)
    gauges = [found[f"crux_{name}",] for name in ("connections", "subscriptions", "live_queries")]
    assert (gauges, found["crux_updates_total",]) == ([2, 2, 1], 6)

    activity = client.call("devtools.connections")
    [query] = activity["queries"]
    assert (query["namespace"], query["subscribers"], query["runs"]) == (["n"], 2, 4)
    assert ("ui", 2) in [(each["key"], each["subscriptions"]) for each in activity["connections"]]
    watcher.connection.close()
    eventually(lambda: scrape(http)["crux_connections",] == 1)
    assert scrape(http)["crux_subscriptions",] == 0
