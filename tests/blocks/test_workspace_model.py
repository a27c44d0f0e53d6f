"""Random changes, held against dictionaries."""

import random
from contextlib import suppress

import pytest

import crux
from crux import limits
from crux.blocks import Workspace
from crux.testing.conformance.test_blobs import collect
from tests.store.test_blobs import blob_files

PATHS = [f"/workspace/{name}" for name in ("a", "b", "d", "d/a", "d/e/a", "d.x", "g/a")]
QUOTA = 120


class Refused(Exception):
    pass


def checked(old, new):
    """A model is {path: (bytes, deadline)}."""
    before, after = (sum(len(data) for data, _ in each.values()) for each in (old, new))
    if after > max(QUOTA, before) or any(b.startswith(f"{a}/") for a in new for b in new):
        raise Refused
    return new


def below(model, path):
    return {p: file for p, file in model.items() if f"{p}/".startswith(f"{path}/")}


def choose(rng, files, model, saved, now):
    """A change to the workspace, and the same to the model."""
    path, other, name = rng.choice(PATHS), rng.choice(PATHS), rng.choice("xyz")
    data = bytes(rng.choices(rng.choice([b"ab\n", b"a\xff"]), k=rng.randrange(30)))
    ttl = rng.choice([None, None, 3, 9])
    old, deadline = model.get(path, (b"", None))
    fresh = data, ttl and now + ttl
    rest = {p: file for p, file in model.items() if p not in below(model, path)}

    def transferred(kept, keeps_ttl):
        found = {other + p[len(path) :]: file for p, file in below(model, path).items()}
        overlap = below({path: 0}, other) or below({other: 0}, path)
        if not found or overlap or found.keys() & model.keys():
            raise Refused
        return kept | {p: (file[0], file[1] if keeps_ttl else None) for p, file in found.items()}

    def touched():
        if path not in model:
            raise Refused
        return model | {path: (old, ttl and now + ttl)}

    def restored():
        if name not in saved:
            raise Refused
        wanted = {p: file for p, file in saved[name].items() if (file[1] or now + 1) > now}
        same = {p: model[p] for p in wanted if p in model and model[p][0] == wanted[p][0]}
        return wanted | same

    def snapshot():
        if saved.pop(name, None) is None:
            files.snapshot(name)
            saved[name] = model
        else:
            files.drop_snapshot(name)

    return rng.choice([
        *[(lambda: files.write(path, data, ttl=ttl), lambda: model | {path: fresh})] * 3,
        *[(lambda: files.append(path, data), lambda: model | {path: (old + data, deadline)})] * 3,
        (lambda: files.delete(path, recursive=True, purge=bool(ttl)), lambda: rest),
        (lambda: files.copy(path, other), lambda: transferred(model, False)),
        (lambda: files.move(path, other), lambda: transferred(rest, True)),
        (lambda: files.touch(path, ttl), touched),
        (lambda: files.restore(name), restored),
        (snapshot, lambda: model),
    ])  # fmt: skip


@pytest.mark.parametrize("seed", range(6))
def test_a_workspace_agrees_with_its_model(path, clock, seed, monkeypatch):
    monkeypatch.setattr(limits, "INLINE_BYTES", 16)
    rng, model, saved = random.Random(seed), {}, {}
    with crux.open(blobs=path, clock=clock, sweep_every=None) as store:
        files = Workspace(store, max_bytes=QUOTA, history=3, keep_deleted=5)
        for _ in range(250):
            change, predict = choose(rng, files, model, saved, clock.now)
            try:
                model = checked(model, predict())
            except Refused:
                with pytest.raises((crux.InvalidInput, crux.Conflict, crux.NotFound)):
                    change()
            else:
                change()
            clock.advance(rng.random() < 0.3)
            if rng.random() < 0.1:
                store.sweep()
            for state, name in (model, None), *((state, name) for name, state in saved.items()):
                found = {}
                for each in {*PATHS, *state, *model}:
                    with suppress(crux.NotFound, crux.InvalidInput):
                        found[each] = files.read_bytes(each, 2, 40, snapshot=name)
                live = {p: f for p, f in state.items() if f[1] is None or f[1] > clock.now}
                assert found == {p: data[2:42] for p, (data, _) in live.items()}
                model = model if name else live
            sizes = {p: len(data) for p, (data, _) in model.items()}
            assert {file.path: file.size for file in files.view()} == sizes
            assert (files.usage().files, files.usage().bytes) == (len(sizes), sum(sizes.values()))
            folders = {"/".join(p.split("/")[:3]) for p in model if p.count("/") > 2}
            assert files.list("/workspace").folders == sorted(folders)

        for name in saved:
            files.drop_snapshot(name)
        for each in PATHS:
            files.delete(each, recursive=True)
        clock.advance(9)
        files.usage()
        store.flush()
        collect(store, clock)
        assert {doc.key[:2] for doc in files.store.scan()} <= {"u:", "sn"}
        assert blob_files(path.parent) == []
