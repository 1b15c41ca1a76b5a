import json
import random

from nidplug.base.json_out import to_text


def test_it_writes_what_the_standard_library_writes():
    draw = random.Random(16)
    numbers = [draw.choice((1, -1, draw.random())) * 10.0 ** draw.randint(-20, 25) for _ in range(2000)]
    texts = [f"a{chr(code)}: b,c" for code in (*range(300), 0x2028, 0xDCFF, 0x1F600)]
    for one in (*numbers, *texts, 0.0, -0.0, 1 << 70, None, True, [], {}, ()):
        for value in (one, [one, one], {"key": one}, {"key": [{"in": one, "next": 1}]}):
            assert to_text(value) == json.dumps(value)
            assert to_text(value, compact=True) == json.dumps(value, separators=(",", ":"))
