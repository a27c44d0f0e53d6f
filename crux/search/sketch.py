"""One bit for each dimension of a vector, which rules out most of a large matrix unread.

A bit says on which side of a random plane through the mean a vector lies. Two vectors differ in a
bit with a chance of their angle over π, whatever the data. So the count of differing bits bounds
the cosine, and only vectors whose bound reaches the best scores so far need an exact one.
"""

from functools import lru_cache

import numpy as np

from crux.search.arrays import Floats, Ints, with_room

_MOST_BITS = 768
_DEVIATIONS = 2.0  # the bound fails for under 2% of vectors that only just make the top
_BLOCK = 1024


class Sketch:
    def __init__(self, vectors: Floats) -> None:
        self.made_for = len(vectors)
        self._planes, self._cosines = _geometry(vectors.shape[1])
        self._mean = vectors[:: len(vectors) // 4096 + 1].mean(0)
        self._words = np.zeros((self._planes.shape[1] // 64, 0), np.uint64)  # a row for each word
        self._radii: Floats = np.zeros(len(vectors), np.float32)
        self._nearest, self._furthest = np.inf, 0.0
        for at in range(0, len(vectors), _BLOCK):
            block = vectors[at : at + _BLOCK]
            self.put(np.arange(at, at + len(block)), block)

    @property
    def nbytes(self) -> int:
        return self._words.nbytes + self._radii.nbytes

    def put(self, slots: Ints, vectors: Floats) -> None:
        self._radii = with_room(self._radii, int(slots.max()) + 1)
        if (missing := len(self._radii) - self._words.shape[1]) > 0:
            self._words = np.pad(self._words, ((0, 0), (0, missing)))
        words, radii = self._encode(vectors)
        self._words[:, slots], self._radii[slots] = words.T, radii
        self._nearest = min(self._nearest, float(radii.min()))
        self._furthest = max(self._furthest, float(radii.max()))

    def distances(self, query: Floats, count: int) -> tuple[Ints, float]:
        """In how many bits each vector differs from the query, and the query's radius."""
        [words], [radius] = self._encode(query[None])
        differing = np.bitwise_count(self._words[:, :count] ^ words[:, None])
        return differing.sum(0, np.uint16), float(radius)

    def reaching(self, distances: Ints, radius: float, cosine: float) -> Ints:
        """The vectors that may have this cosine with the query, or a higher one."""
        # The law of cosines about the mean; unit vectors are √(2 − 2 cos) apart.
        reach = 2 - 2 * cosine - radius**2
        pulls = radius * self._cosines
        likeliest = pulls.clip(self._nearest, self._furthest)
        possible = np.count_nonzero(likeliest * (likeliest - 2 * pulls) <= reach)
        slots = (distances < possible).nonzero()[0]
        radii = self._radii[slots]
        return slots[radii * (radii - 2 * pulls[distances[slots]]) <= reach]

    def _encode(self, vectors: Floats) -> tuple[Ints, Floats]:
        centred = vectors - self._mean
        words = np.packbits(centred @ self._planes > 0, axis=1).view(np.uint64)
        return words, np.sqrt(np.vecdot(centred, centred))


@lru_cache(maxsize=8)
def _geometry(dimension: int) -> tuple[Floats, Floats]:
    """The planes' normals and, for each count of differing bits, the highest likely cosine."""
    bits = min(dimension // 64 * 64, _MOST_BITS)
    planes = np.linalg.qr(np.random.default_rng(0).standard_normal((dimension, bits))).Q
    # On the scale of arcsin √p, a binomial's deviation is the same for every p.
    scaled = np.arcsin(np.sqrt(np.arange(bits + 1) / bits)) - _DEVIATIONS / (2 * np.sqrt(bits))
    cosines = np.cos(np.pi * np.sin(scaled.clip(0)) ** 2)
    return planes.astype(np.float32), cosines.astype(np.float32)
