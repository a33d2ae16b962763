"""Random Examples and SequenceExamples, in all the encodings that protobuf reads."""

from support.examples import varint

# The kind of each key. The long ones differ only in the middle.
KINDS = {
    "": 3,
    "a": 1,
    "b": 2,
    "c": 3,
    "é/😀": 1,
    "eight by": 2,
    "a long key, 1 of two alike": 3,
    "a long key, 2 of two alike": 1,
    "k" * 130: 3,
}
NOT_UTF8 = [b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"a\xe2\x82", b"\x80"]


class Scribbler:
    """Takes each unusual turn with the chance `oddness`, and each wrong one with `wrongness`."""

    def __init__(self, rng, oddness, wrongness=0.0):
        self.rng, self.oddness, self.wrongness = rng, oddness, wrongness

    def record(self):
        maps = [(1, self.feature), (2, self.feature_list)]
        return self.message(
            self.field(number, self.map(value)) for number, value in maps for _ in self.times()
        )

    def map(self, value):
        keys = self.rng.sample(list(KINDS), self.rng.choice([0, 1, 3, 6]))
        return self.message(
            self.field(1, self.entry(key, value)) for key in keys for _ in self.times()
        )

    def entry(self, key, value):
        name = self.rng.choice(NOT_UTF8) if self.is_wrong() else key.encode()
        names = [self.field(1, name) for _ in self.times()] or [self.field(1, name)] * bool(key)
        values = [self.field(2, value(KINDS[key])) for _ in self.times()]
        replaced = self.field(1, b"replaced") if key and self.is_odd() else b""
        return replaced + self.message(names + values)

    def feature_list(self, kind):
        return self.message(self.field(1, self.feature(kind)) for _ in range(self.rng.randrange(4)))

    def feature(self, kind):
        kinds = [kind for _ in self.times()]
        while kinds and self.is_odd():
            kinds.insert(self.rng.randrange(len(kinds)), self.rng.randint(1, 3))
        if self.is_wrong():
            kinds.append(self.rng.randint(1, 3))
        return self.message((self.field(kind, self.values(kind)) for kind in kinds), ordered=True)

    def values(self, kind):
        rng, fields = self.rng, []
        for _ in self.times():
            count = rng.choice([0, 1, 1, 1, 2, 5, 30])
            if kind == 1:
                sizes = rng.choices([0, 1, 5, 12, 17, 130], k=min(count, 3))
                fields += [self.field(1, rng.randbytes(size)) for size in sizes]
                continue
            bits = rng.choice([1, 7, 14, 32, 56, 64])
            items = [
                rng.randbytes(4) if kind == 2 else self.varint(rng.getrandbits(bits), 10)
                for _ in range(count)
            ]
            if self.is_odd():
                fields += [self.tag(1, 5 if kind == 2 else 0) + item for item in items]
            else:
                fields.append(self.field(1, b"".join(items) + b"\x80" * self.is_wrong()))
        return self.message(fields)

    def message(self, fields, ordered=False):
        fields = list(fields)
        if not ordered and self.is_odd():
            self.rng.shuffle(fields)
        while self.is_odd():
            fields.insert(self.rng.randint(0, len(fields)), self.unknown())
        return b"".join(fields)

    def unknown(self):
        """A field of another number, or of a known number and a type that it never has."""
        rng = self.rng
        wire_type = rng.choice([0, 1, 2, 3, 5])
        numbers = [4, 5, 9, 16, 17, 2**29 - 1] + [1, 2, 3] * (wire_type != 2)
        number = 0 if self.is_wrong() else rng.choice(numbers)
        if wire_type == 2:
            return self.field(number, rng.randbytes(rng.randrange(4)))
        if wire_type == 3:
            inside = b"".join(self.unknown() for _ in range(rng.randrange(3)))
            return self.tag(number, 3) + inside + self.tag(number + self.is_wrong(), 4)
        contents = {0: self.varint(rng.getrandbits(20), 10), 1: bytes(8), 5: rng.randbytes(4)}
        return self.tag(number, wire_type) + contents[wire_type]

    def field(self, number, content):
        # Protobuf 6 reads a length of six to ten bytes, as the core does, and protobuf 7 does not.
        return self.tag(number, 2) + self.varint(len(content), 5, too_long=11) + content

    def tag(self, number, wire_type):
        return self.varint(number << 3 | wire_type, 5)

    def varint(self, value, longest, too_long=None):
        plain = varint(value)
        size = self.rng.randint(1, longest) if self.is_odd() else 0
        if self.is_wrong() and self.rng.random() < 0.2:
            size = self.rng.randint(too_long or longest + 1, 11)
        if size <= len(plain):
            return plain
        return plain[:-1] + bytes([plain[-1] | 0x80]) + b"\x80" * (size - len(plain) - 1) + b"\0"

    def times(self):
        return range(self.rng.choice([0, 2, 2, 3]) if self.is_odd() else 1)

    def is_odd(self):
        return self.rng.random() < self.oddness

    def is_wrong(self):
        return self.rng.random() < self.wrongness


def mutate(rng, data):
    at, other = rng.randint(0, len(data)), rng.randint(0, len(data))
    span = rng.choice([1, 2, 4, 16, 70])
    flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
    return rng.choice(
        [
            data[:at],
            data[:at] + flipped + data[at + 1 :],
            data[:at] + flipped + data[at + 1 :],
            data[:at] + bytes([rng.choice(b"\0\1\x08\x0a\x12\x1a\x7f\x80\xff")]) + data[at + 1 :],
            data[:at] + data[at + span :],
            data[:at] + rng.randbytes(span) + data[at:],
            data[:at] + bytes(span) + data[at + span :],
            data[:at] + data[other:],
            data + data,
        ]
    )
