from hypothesis import given, settings
from hypothesis import strategies as st

from crux.blocks.context import estimate
from crux.transports.mcp.budget import Place, fit, text_of

seeded = settings(derandomize=True, deadline=None, max_examples=200)
texts = st.builds(str.__mul__, st.sampled_from(["a", '"', "語", "\n", "\0"]), st.integers(0, 1500))
values = st.recursive(
    texts | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=12) | st.dictionaries(texts, inner, max_size=6),
)


def is_within(part, whole):
    rest = iter(whole)
    return all(item in rest for item in part)


@seeded
@given(values, st.integers(1000, 3000))
def test_any_result_fits_and_what_is_kept_is_whole(result, budget):
    kept, omitted = fit(result, budget)
    assert estimate(text_of(kept) + (omitted or "")) <= budget
    assert (omitted is None) == (kept == result)
    if isinstance(result, dict):
        for name, value in kept.items():
            assert is_within(value, result[name]) if type(value) is list else value == result[name]
    elif isinstance(result, list):
        assert is_within(kept, result)
    else:
        assert kept in (result, None)


@seeded
@given(st.lists(st.integers(0, 4000), max_size=40), st.integers(1, 15), st.data())
def test_pages_show_or_name_each_item_that_stays(sizes, limit, data):
    items = {f"id{n:02}": {"id": f"id{n:02}", "text": "x" * size} for n, size in enumerate(sizes)}
    seen, cursor = set(), None
    for _ in range(2000):
        place = Place.at(cursor)
        rest = [item for id, item in items.items() if id > (place.cursor or "")]
        page = {"items": rest[:limit], "cursor": rest[limit - 1]["id"] if rest[limit:] else None}
        page, omitted = fit(place.rest_of(page), 1000, place)
        assert estimate(text_of(page) + (omitted or "")) <= 1000
        seen |= {item["id"] for item in page["items"]}
        if (cursor := page["cursor"]) is None:
            break
        items.pop(data.draw(st.sampled_from([None, *items])), None)
    assert cursor is None
    assert seen >= {id for id, item in items.items() if len(item["text"]) < 2000}
