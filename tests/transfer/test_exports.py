"""Export, then import, gives an equal store."""

import asyncio
import gzip
import io
import json
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import crux
from crux import BlockId, Conflict, Corrupt, Incompatible, InvalidInput, UsageError, WrongEmbedder
from crux.blocks import Episodes, Facts, Principal, Spaces, Tasks, Workspace
from crux.testing import ManualClock, WordEmbedder
from crux.testing.conformance.suite import keys
from crux.transfer import archive, items
from crux.transports import data
from crux.transports.keys import Keyring
from tests.conftest import KEY
from tests.transfer.conftest import contents, exported, furnish, imported, values

TEXT = st.text(st.characters(codec="utf-8"), max_size=6)
NAMES = st.sampled_from(["a", "ab", "A", "\x01", "\x02a", "é\n", "007", '"', "\u2028"])
PATHS = st.lists(st.sampled_from(["a", "a/b", "\x01", BlockId("a"), BlockId("k", "é")]), max_size=2)
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
JSON = st.recursive(
    SCALARS | TEXT, lambda it: st.lists(it) | st.dictionaries(TEXT, it), max_leaves=5
)
SETS = st.fixed_dictionaries(
    {"key": NAMES, "value": st.dictionaries(st.sampled_from(["n", "_expiresAt", ""]), JSON)},
    optional={
        "ttl": st.sampled_from([1, 30, 1e6]),
        "text": st.lists(TEXT | st.just("cat dog " * 200), max_size=2),
        "vector": st.lists(st.lists(st.floats(0.5, 9), min_size=8, max_size=8), min_size=1),
        "blobs": st.lists(st.sampled_from([b"", b"x", b"\n" * 70]), max_size=2),
    },
)
STEPS = st.one_of(
    *[st.tuples(st.just("set"), PATHS, SETS)] * 2,
    st.tuples(st.sampled_from(["delete", "touch"]), PATHS, NAMES),
    st.tuples(st.just("index"), PATHS, st.booleans()),
)


def play(store, clock, steps):
    for verb, path, what in steps:
        place = store.namespace(*path)
        clock.advance(0.7)
        if verb == "set":
            place.set(**what | {"blobs": list(map(place.blobs.put, what.get("blobs", [])))})
        elif verb == "index":
            place.index("n", deep=what)
        else:
            place.delete(what) if verb == "delete" else place.touch(what, 5)


@settings(max_examples=80, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(STEPS, min_size=3, max_size=14), st.booleans(), st.booleans())
def test_export_then_import_gives_an_equal_store(steps, from_file, embedding):
    options = {"clock": (clock := ManualClock()), "sweep_every": None}
    options["embed"] = WordEmbedder(8) if embedding else None
    with tempfile.TemporaryDirectory() as folder:
        targets = [":memory:", f"{folder}/store.db"][:: -1 if from_file else 1]
        with crux.open(targets[0], **options) as one, crux.open(targets[1], **options) as other:
            play(one, clock, steps)
            imported(other, exported(one))
            assert contents(other) == contents(one)
            for path in one.namespaces(blocks=True):
                a, b = one.namespace(*path), other.namespace(*path)
                assert (
                    b.list(order_by="-n", deep=True).docs == a.list(order_by="-n", deep=True).docs
                )
                assert b.list(order_by="n").docs == a.list(order_by="n").docs
                assert b.search(vector=[1] * 8) == a.search(vector=[1] * 8)
            assert data.check(one).problems == data.check(other).problems == []
            assert other.set("new", {}).version >= one.set("new", {}).version


@pytest.mark.parametrize("format", range(1, archive.FORMAT + 1))
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_an_export_of_any_format_imports_whole(opened, clock, format, line_end):
    """Each file was made once, by `furnish`, and is never made again."""
    lines = (Path(__file__).parent / "formats" / f"{format}.jsonl").read_bytes().splitlines()
    store, expected = opened(embed=WordEmbedder(8)), opened(embed=WordEmbedder(8))
    moved = imported(store, line_end.join(lines), access_keys=True)
    assert moved == data.Moved(3, blobs=2, indexes=2, access_keys=1)
    furnish(expected)
    assert contents(store).keys() == contents(expected).keys()
    kim = store.namespace("user", "kim")
    assert values(kim) == {"a": {"n": 2, "id": "007"}, "b": {"n": 1.0}}
    assert (kim.get("a").version, kim.get("a").expires_at.timestamp()) == (5, clock.now + 60)
    assert (kim.indexes(), keys(kim.list(order_by="n"))) == ([crux.Index(("n",))], ["b", "a"])
    [hit] = kim.search("dog", mode="vector", threshold=0.999, explain=True)
    assert (hit.key, hit.explanation.passage) == ("a", "dog")
    assert kim.blobs.read(*kim.get("b").blobs) == b"picture"
    assert [key.name for key in crux.Keys(store).list()] == ["reader"]


def test_blocks_go_on_where_they_left_off(opened, target):
    def blocks(store):
        space = Spaces(store, Principal(tenant="acme", user="kim"))["shop"]
        return Facts(store), Episodes(store), Workspace(store), Tasks(store), space

    facts, episodes, files, tasks, space = blocks(source := opened())
    for city in "Oslo", "Lima", "Bern":
        facts.add(f"Lives in {city}", subject="kim", predicate="city")
    episodes.record("We moved in May", conversation="c")
    large = bytes(range(256)) * 9000
    for version in "one", large:
        files.write("notes", version)
    tasks.add("Write")
    claim = tasks.claim("writer")
    space.add("Refunds need two approvals")
    history = facts.history(subject="kim"), files.history("notes")
    imported(target, exported(source))
    assert contents(target) == contents(source)
    facts, episodes, files, tasks, space = blocks(target)
    assert (facts.history(subject="kim"), files.history("notes")) == history
    assert (files.read_text("notes", version=1), files.read_bytes("notes")) == ("one", large)
    assert episodes.recall("moved")[0].content == "We moved in May"
    assert len(space.search("refunds")) == 1
    assert tasks.complete(claim.ticket).state == "completed"


def test_a_namespace_moves_alone_and_to_any_place(opened, target):
    furnish(source := opened())
    source.namespace("user", "kimberly").set("secret", {})
    source.namespace("user", "kimberly").index("secret")
    file = exported(source.namespace("user", "kim"))
    assert b"secret" not in file and b"reader" not in file
    imported(target.namespace("people", "k"), file)
    assert contents(target.namespace("people", "k")) == contents(source.namespace("user", "kim"))


def test_versions_keep_their_order_and_pass_those_that_the_store_has_given(opened, target):
    source = opened()
    first, second = source.set("b", {}).version, source.set("a", {}).version
    for _ in range(9):
        last = target.set("a", {}).version
    target.delete("a")
    imported(target, exported(source))
    assert last < target.get("b").version == target.get("a").version - (second - first)
    source.clear()
    imported(empty := opened(), exported(source))
    assert empty.set("a", {}).version > second


def test_expiry_times_stand_and_what_has_expired_stays_out(opened, target, clock):
    source = opened()
    for ttl in 10, 20, 30:
        source.set(str(ttl), {}, ttl=ttl, blobs=[source.blobs.put(b"for %d" % ttl)])
    clock.advance(10)
    file = exported(source)
    clock.advance(10)
    assert imported(target, file) == data.Moved(1, expired=1, blobs=2)
    assert contents(target) == contents(source)


def test_a_servers_keys_come_only_when_asked_for(opened, target):
    key, secret = furnish(source := opened())
    file = exported(source)
    assert secret.encode() not in file
    for place, choice in (target, None), (target.namespace("in"), True):
        with pytest.raises(InvalidInput, match="--no-access-keys"):
            imported(place, file, access_keys=choice)
    imported(without := opened(), file, access_keys=False)
    imported(target, file, access_keys=True)
    assert crux.Keys(without).list() == []
    assert Keyring(target._session, None).identify(secret) == key


def test_the_embedder_is_remembered_only_by_a_store_without_documents(opened):
    source, new, used = opened(), opened(), opened()
    setting = {"name": "model", "recipe": {"kind": "openai", "model": "model"}}
    crux.CruxStore(source._session, items.SETTINGS).set("embedder", setting)
    used.set("private", {}, text="not for another's embedder")
    for store, expected in (new, {"embedder": setting}), (used, {}):
        imported(store, exported(source))
        assert values(crux.CruxStore(store._session, items.SETTINGS)) == expected


def test_vectors_are_not_made_again_and_never_join_another_models(opened):
    source = opened(embed=WordEmbedder(8))
    source.set("a", {}, text="cat")
    store = opened(embed=(embedder := WordEmbedder(8, seed="other")))
    store.set("b", {}, text="dog")
    embedder.calls.clear()
    with pytest.raises(WrongEmbedder, match="line 3"):
        imported(store, exported(source))
    imported(store.namespace("apart"), exported(source))
    assert embedder.calls == []


def test_documents_are_replaced_when_asked_and_blocks_are_never_merged(opened, target):
    source = opened()
    source.set("a", {"n": 1})
    target.index("n")
    target.set("a", {"n": 9}, text="old", blobs=[target.blobs.put(b"old")])
    target.set("b", {"n": 5})
    with pytest.raises(Conflict, match="line 3: the store already has 'a'"):
        imported(target, exported(source))
    assert imported(target, exported(source), replace=True) == data.Moved(1, replaced=1)
    assert (keys(target.list(order_by="n")), target.search("old")) == (["a", "b"], [])
    assert data.check(target).problems == []
    Workspace(source).write("one", "1")
    Workspace(target).write("two", "2")
    with pytest.raises(Conflict, match="blocks are not merged"):
        imported(target, exported(source), replace=True)


def test_an_imported_index_covers_the_documents_that_were_there(opened, target):
    (source := opened()).index("n")
    source.set("a", {"n": 2})
    target.set("b", {"n": 1})
    imported(target, exported(source))
    assert (keys(target.list(order_by="n")), data.check(target).problems) == (["b", "a"], [])


def edited(file, old, new):
    assert old in file
    return re.sub(rb',"crc32":\d+', b"", file.replace(old, new, 1))


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (lambda f: f[: f.rindex(b'{"type"')], Corrupt, "cut short"),
        (lambda f: f[:-60], Corrupt, r"line \d+: this is not a line"),
        (lambda f: f + f, Corrupt, "more after"),
        (lambda f: f.replace(b'"007"', b'"008"'), Corrupt, "checksum"),
        (lambda f: re.sub(rb'.*"007".*\n', b"", f), Corrupt, "checksum"),
        (lambda f: gzip.compress(f)[:-30], Corrupt, "compression"),
        (lambda f: f.replace(b'Export":1', b'Export":99'), Incompatible, "upgrade Crux"),
        (lambda f: edited(f, b"cGljdHVyZQ", b"cGljdHVyYQ"), Corrupt, "not its bytes"),
        (lambda f: edited(f, b'"key":"a"', b'"key":""'), InvalidInput, "line 6: a key cannot"),
        (lambda f: edited(f, b'"key":"a"', b'"key":"b"'), InvalidInput, "'b' in .* comes twice"),
        (lambda f: edited(f, b'{"n":1.0}', b"[]"), InvalidInput, "JSON object"),
        (lambda f: edited(f, b"1.0}", b"[" * 70 + b"]" * 70 + b"}"), InvalidInput, "nests"),
        (lambda f: edited(f, b"1.0}", b"[" * 9999 + b"]" * 9999 + b"}"), Corrupt, "line 9"),
        (lambda f: edited(f, b'"dimension":8', b'"dimension":7'), InvalidInput, "vector"),
        (lambda f: edited(f, b'"created":1', b'"created":-1'), InvalidInput, "not a time"),
        (lambda f: edited(f, b'"fields":["n"]', b'"fields":[]'), InvalidInput, "an index takes"),
        (lambda f: edited(f, b'"size":7}]', b'"size":8}]'), InvalidInput, "has 7 bytes"),
    ],
)
def test_a_damaged_export_is_refused_and_changes_nothing(opened, damage, error, message):
    furnish(source := opened())
    target = opened()
    with pytest.raises(error, match=message):
        imported(target, damage(exported(source)), access_keys=True)
    assert (contents(target), crux.Keys(target).list(), target.indexes()) == ({}, [], [])


def test_an_export_is_never_taken_for_rows_nor_rows_for_an_export(opened):
    (source := opened()).set("a", {})
    file, target = exported(source), opened()
    as_powershell_saves_it = file.decode().encode("utf-16"), "utf-16"
    for content, encoding in as_powershell_saves_it, (file.partition(b"\n")[2], None):
        with pytest.raises(InvalidInput, match="part of an export"):
            imported(target, content, encoding=encoding)
    imported(target, b'{"id":"_cruxExport"}')
    assert list(values(target)) == ["_cruxExport"]


@pytest.mark.parametrize("name", ["all.CSV", "tables.db"])
def test_an_export_does_not_pose_as_another_kind_of_file(opened, tmp_path, name):
    with pytest.raises(InvalidInput, match="is JSON Lines"):
        data.export_to(opened(), tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_an_export_may_be_edited_once_its_checksum_is_taken_out(opened):
    (source := opened()).set("a", {"n": 1})
    lines = [json.dumps(json.loads(line)) for line in exported(source).splitlines()[:-1]]
    text = "\n".join([*lines, '{"type": "end"}']).replace('"n": 1', '"n": 2')
    imported(target := opened(), text.encode("utf-8-sig"))
    assert target.list(filter={"n": 2}).docs[0].key == "a"


@pytest.mark.parametrize("name", ["all.jsonl", "all.jsonl.gz"])
def test_a_file_is_new_private_and_whole_or_absent(opened, tmp_path, name):
    source, target = opened(), opened()
    source.set_many({str(n): {"n": n} for n in range(500)})

    def fail(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        data.export_to(source, tmp_path / name, progress=fail)
    assert list(tmp_path.iterdir()) == []
    assert asyncio.run(data.aexport_to(source, tmp_path / name)).documents == 500
    assert (tmp_path / name).stat().st_mode & 0o077 == 0
    with pytest.raises(Conflict, match="not overwritten"):
        data.export_to(target, tmp_path / name)
    asyncio.run(data.aimport_from(target, tmp_path / name))
    assert contents(target) == contents(source)


def test_an_export_is_of_one_moment_and_holds_up_no_writer(opened):
    source, copy = opened("source.db"), opened()
    source.set_many({f"{n:03}": {} for n in range(300)}, texts=["old"] * 300)
    before, file = contents(source), io.BytesIO()
    data.export_to(source, file, progress=lambda *_: source.set("299", {"new": 1}, text="new"))
    imported(copy, file.getvalue())
    assert contents(copy) == before != contents(source)


def test_views_that_check_requests_and_servers_are_refused(opened):
    store = opened()
    running = crux.Server(store, admin_key=KEY).start(port=0)
    try:
        with crux.open(running.url, key=KEY) as remote:
            for view in remote, store.guarded(lambda *_: None), store.typed(dict):
                with pytest.raises(UsageError):
                    exported(view)
    finally:
        running.stop()
    for function in exported, lambda tx: imported(store, b"id\n1"):
        with pytest.raises(UsageError):
            store.mutate(function)


def test_every_table_of_the_stores_own_is_carried_or_left_on_purpose():
    carried = {"indexes", "keys", "settings"}
    made_again = {"blobs", "bucket", "holds"}
    passing = {"minted", "claims", "console", "leases", "receipts", "tokens", "trash", "uploads"}
    root = Path(__file__).parents[2]
    files = [
        f for folder in ("crux", "blocks", "transports") for f in root.glob(f"{folder}/**/*.py")
    ]
    source = "".join(file.read_text("utf-8") for file in files)
    tables = set(re.findall(r'Namespace\.system\("(\w+)"', source))
    assert tables - passing == carried | made_again
