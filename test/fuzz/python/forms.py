"""The pieces that programs are made of: what people write, and what is hard to convert.

`$int` is any expression of that kind, and `$INT` a variable that can be assigned. `$+int` is a new
variable. With a digit, as in `$VEC1`, a hole is filled alike all through its form. `$body` is a
block, and `$N` the length of every vector.

An `at` is an index in range, and a `stop` runs from 0 to N. A `sel` has a size that depends on the
data. Floats are never summed by NumPy, so all results are exact. A vector that is assigned is
copied first, since NumPy reads what it has just written if a row is given a column that crosses it.
"""

EXPRESSIONS = {
    "small": ["0", "1", "2", "3", "5", "-1", "-4"],
    "at": ["$AT", "$AT", "$AT", "0", "2", "-1", "$AT - 1", "($AT + 1) % $N", "$VEC[$at] % $N"],
    "stop": ["$AT", "$AT", "$AT + 1", "n", "$N", "3"],
    "int": [
        *["$INT", "$INT", "$AT", "$small", "$VEC[$at]", "$VEC[$at]", "$MAT[$at, $at]"],
        *["($int + $int)", "($int - $int)", "($int * $small)", "($int // 2)", "($int % 5)"],
        *["abs($int)", "$vec.sum()", "$MAT[$at][$at]", "$VIEW[1]"],
    ],
    "float": [
        *["$FLOAT", "$FLOAT", "0.25", "$FVEC[$at]", "$FVEC[$at]", "$FVEC.max()", "($int / 4)"],
        *["($float + $float)", "($float - $float)", "($float * 0.75)", "($float + $int)"],
    ],
    "cond": [
        *["$int > $int", "$VEC[$at] > $small", "$int % 2 == 0", "$float < $float", "$FLAG"],
        *["$AT % 3 == 1", "$AT > 6", "$int != $small", "($vec > 7).any()"],
    ],
    "vec": [
        *["$VEC", "$VEC", "$MAT[$at]", "$MAT[:, $at]", "$VEC[::-1]", "($vec + $vec)"],
        *["($vec - $int)", "($vec * 3 % 11)", "np.roll($vec, 1)", "np.where($mask, $vec, $int)"],
    ],
    "fvec": ["$FVEC", "($fvec * 0.5 + $float)", "($fvec - $vec)", "np.minimum($fvec, $float)"],
    "mask": ["($vec > $int)", "($VEC % 2 == 0)", "($FVEC < $float)", "($VEC != $small)"],
    "sel": ["$SEL", "$SEL", "$VEC[$mask]"],
    "jump": ["break", "continue"],
}

LOOPS = [
    "for $+at in range($N):\n $body",
    "for $+at in range($N):\n $body",
    "for $+at in range(1, len($VEC) - 1):\n $body",
    "for $+at in range($N - 1, -1, -1):\n $body",
    "for $+at in range($N - 1, 0, -2):\n $body",
    "for $+at in range(1, $N, 3):\n $body",
    "for $+at in reversed(range($N)):\n $body",
    "for _ in range($N):\n $body",
    "for $+at in range($AT):\n $body",
    "for $+at in range($AT + 1, $N):\n $body",
    "for $+at1 in range($N):\n $body\n$INT = $at1",
]

BRANCHES = [
    "if $cond:\n $body",
    "if $cond:\n $body\nelse:\n $body",
    "if $cond:\n $body\nelif $cond:\n $body\nelse:\n $body",
]

SHORT_LOOPS = ["for $+at in range(3):\n $body", "for $+at in range($AT % 3):\n $body"]

ASSIGNMENTS = [
    *["$INT += $VEC[$at]", "$INT += $int % 7", "$INT = $int % 97", "$+int = $int % 97"],
    *["$INT += 1", "$FLOAT += $float", "$FLOAT = $float", "$+float = $float", "$FLAG = $cond"],
    *["$VEC[$at] = $int", "$VEC[$at] += $int", "$MAT[$at, $at] = $int", "$FVEC[$at] = $float"],
    *[
        "$VEC = $vec + 1",
        "$VEC += $vec",
        "$VEC[:] = $vec * 1",
        "$MAT[$at] = $vec * 1",
        "$+vec = $vec * 1",
    ],
    *[
        "$FVEC = $fvec * 0.5",
        "$FVEC -= $fvec",
        "$VEC1[1:] += $VEC1[:-1] % 3",
        "$VEC1[1:] = $VEC1[:-1]",
    ],
]

FEATURES = {
    "iterating": [
        "for $+int in $vec:\n $body",
        "for $+at, $+int in enumerate($vec):\n $body",
        "for $+at, $+float in enumerate($FVEC[1:], 1):\n $body",
        "for $+int, $+float in zip($vec, $FVEC):\n $body",
        "for $+at, ($+int, $+int) in enumerate(zip($VEC, $VEC[1:])):\n $body",
        "for $+int in reversed($VEC):\n $body",
        "for $+vec in $MAT:\n $body",
        "for $+at, $+vec in enumerate($MAT.T):\n $body",
        "for $+vec, $+int in zip($MAT, $VEC):\n $body",
        "for $+at, $+int in zip(range($N), $VEC[::-1]):\n $body",
    ],
    "traced counts": [
        "for $+at in range(n):\n $body",
        "for $+at in range(n, $N):\n $body",
        "for $+at in range(n - 1, -1, -1):\n $body",
        "for $+at in range($VEC[$at] % $N):\n $body",
        "for $+at in range($stop, $stop, 2):\n $INT += 1",
        "$+name1 = -1\nfor $name1 in range(n):\n $body\n$INT = $name1",
    ],
    "while": [
        "$+name1 = 0\nwhile $name1 < $N:\n $+at = $name1\n $name1 += 1\n $body",
        "$+name1 = 0\nwhile $name1 < $N and $cond:\n $name1 += 1\n $body\n$INT = $name1",
        "$+name1 = abs($int) % 50\nwhile $name1 > 0:\n $name1 //= 2\n $body",
        "$+name1 = 0\nwhile $name1 < $N and $VEC[$name1] < 8:\n $name1 += 1\n$INT = $name1",
        "$+name1 = 0\nwhile True:\n $name1 += 1\n if $name1 > $N or $cond:\n  break\n $body",
        "$+name1 = n\nwhile $name1:\n $name1 -= 1\n $body\nelse:\n $body",
        "$+name1 = $at % $N\nwhile $name1 > 0 and $VEC1[$name1 - 1] > $VEC1[$name1]:\n"
        " $VEC1[$name1 - 1], $VEC1[$name1] = $VEC1[$name1], $VEC1[$name1 - 1]\n $name1 -= 1",
    ],
    "jumps": [
        "if $cond:\n $jump",
        "if $cond:\n $jump",
        "if $cond:\n $body\n $jump",
        "if $cond:\n $body\nelse:\n $jump",
        "for $+at in range($N):\n $body\n if $cond:\n  break\nelse:\n $body",
        "for $+at1 in range($N):\n if $cond:\n  break\n $body\n$INT = $at1",
    ],
    "returns": ["if $cond:\n $return", "if $cond:\n $body\n $return"],
    "raising": [
        "assert $cond or $cond or $cond, 'asserted'",
        "if $int == 8:\n raise ValueError('raised')",
        "$INT = $VEC[$AT + 1]",
        "if $AT1 + 1 < $N:\n $INT = $VEC[$AT1 + 1]",
        "$+name1 = $int\nif 0 <= $name1 < $N:\n $VEC[$name1] += 1",
        "$+name1 = int($int)\nif $name1 != 0:\n $INT = 90 // $name1",
        "try:\n $body\nfinally:\n $INT += 1",
    ],
    "one side": [
        "if $cond:\n $+name1 = $int\nelse:\n $name1 = $int\n$INT = $name1 % 97",
        "$+name1 = $cond\nif $name1:\n $+name2 = $int\n$body\nif $name1:\n $INT = $name2 % 97",
        "for $+at in range($N):\n if $cond:\n  $+name1 = $int\n $body\n$INT = $name1 % 97",
        "for $+at1 in range($N):\n if $at1 > 0:\n  $INT += $+name1\n $name1 = $VEC[$at]\n $body",
    ],
    "none": [
        "$+name1 = None\nfor $+at in range($N):\n $+name2 = $VEC[$at]\n"
        " if $name1 is None or $name2 > $name1:\n  $name1 = $name2\n $body\n$INT = $name1",
        "$+name1 = None\nfor $+at in range($N):\n if $name1 is not None:\n  $VEC += $name1\n"
        " $name1 = $vec\n $body",
        "$+name1 = -np.inf\nfor $+at1 in range($N):\n if $FVEC1[$at1] > $name1:\n"
        "  $name1, $INT = $FVEC1[$at1], $at1\n$FLOAT = $name1",
    ],
    "mixed numbers": [
        *["$MIXED += $float", "$MIXED += $VEC[$at].astype(np.int32) % 9", "$MIXED = $AT"],
        *["$MIXED += 0.5", "$FVEC[$at] = $MIXED"],
    ],
    "aliases": [
        *["$VEC1, $VEC2 = $VEC2, $VEC1", "$VEC = $VEC", "$+vec = $VEC", "$VEC = $VEC.copy()"],
        "$INT1, $INT2 = $INT2, ($INT1 + $INT2) % 97",
        "$VEC1[$at1], $VEC1[$at2] = $VEC1[$at2], $VEC1[$at1]",
        "$MAT1[[$at1, $at2]] = $MAT1[[$at2, $at1]]",
        "$VEC1[1:-1] = ($VEC2[2:] + $VEC2[:-2]) // 2\n$VEC1, $VEC2 = $VEC2, $VEC1",
        "np.add($vec, $int, out=$VEC)",
    ],
    "views": [
        *["$+vec = $MAT[$at]", "$VEC = $MAT[$at]", "$VEC = $MAT[:, $at]", "$VEC = $VEC[::-1]"],
        *["$VIEW = $VEC[1:4]", "$VIEW += $int", "$VIEW[0] = $int", "$MAT = $MAT.T", "$VEC.sort()"],
        "$+name1 = $at % ($N - 2)\n$VIEW = $VEC[$name1 : $name1 + 3]",
    ],
    "lists": [
        *["$LIST.append($int)", "$LIST.append($LIST[-1] + $VEC[$at])", "$INT += len($LIST)"],
        *["$INT = $LIST[-1] % 97", "$INT = np.array($LIST).sum()", "$LIST[0] = $int"],
        "$+name1 = []\nfor $+at in range($N):\n $body\n $name1.append($vec)\n"
        "$MAT[: len($name1)] = np.stack($name1)",
        "$+name1 = []\nfor $+at in range($N):\n $name1.append($int)\n $body\n"
        "$INT = np.array($name1) @ np.arange(len($name1))",
    ],
    "lists as tables": [
        "$+name1 = [0] * $N\nfor $+at1 in range(1, $N):\n"
        " $name1[$at1] = ($name1[$at1 - 1] + $int) % 97\n $body\n$VEC = np.array($name1)",
        "$+name1 = list($VEC)\nfor $+at in range($N):\n $name1[$at] += $name1[$at] % 3\n"
        " $body\n$VEC = np.array($name1)",
        "$+name1 = [$int]\nfor $+at in range($N):\n $name1.append($int)\n if $cond:\n"
        "  $INT = $name1.pop() % 97\n$INT = (sum($name1) + len($name1)) % 97",
        "$+name1 = [0, 1, 2]\nfor $+at in range($N):\n $name1.append($int)\n"
        " $INT = $name1.pop(0) % 97\n $body",
        "$+name1 = []\nfor $+at in range($N):\n if $cond:\n  $name1 += [$int, $int]\n"
        "for $+int in $name1[:$N]:\n $INT = ($INT + $int) % 97",
        "$+name1 = {0: 0, 1: 5}\nfor $+at1 in range($N):\n $name1[$at1 % 2] += $int % 7\n"
        " $body\n$INT = $name1[0] - $name1[1]",
        "$+name1 = (0, $vec)\nfor $+at in range($N):\n if $cond:\n  $name1 = ($int % 97, $vec)\n"
        " $body\n$INT, $VEC = $name1",
    ],
    "python": [
        "for $+at, $+at in np.ndindex(3, 4):\n $body",
        "for $+int in [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5]:\n $body",
        "for $+at in np.arange($N):\n $body",
        "for $+at in np.argsort($vec, kind='stable'):\n $body",
        "for $+at1 in range($N):\n $at1 = $at1 // 2\n $body",
        "for $+at in range($N):\n if ($+name1 := $int) > 2:\n  $INT = $name1 % 97",
        "try:\n $INT = $VEC[$AT + 3]\nexcept IndexError:\n $body",
        "try:\n $INT = 50 // ($AT - 7)\nexcept ZeroDivisionError:\n $body",
        "with np.errstate(all='ignore'):\n $body",
        "match $AT % 3:\n case 0:\n  $body\n case _:\n  $body",
        "$+name1 = [lambda: $int for $+at in range($N)]\n$INT = $name1[1]() % 97",
        "$+name1 = np.zeros($N, int)\nfor $+at in range($N):\n $name1[$AT] += $AT\n $body\n"
        "$VEC += $name1",
        "$+name1 = $VEC.astype(np.uint8)\nfor $+at in range($N):\n $name1[$at] += $AT * 3 % 99\n"
        " $name1 = $name1 * 3 + $AT % 9\n$VEC[:] = $name1",
        "$+name1 = iter(range(10**6))\nfor $+at in range($N):\n $INT = next($name1)\n $body",
    ],
    "comprehensions": [
        "$VEC = np.array([$int for $+at in range($N)])",
        "$MAT = np.stack([$vec + $int1 for $+int1 in $VEC])",
        "$FVEC = np.array([$float if $cond else $float for $+at in range($N)])",
        "$INT = sum($int for $+at in range($N)) % 97",
        "$INT = sum($int for $+int in $VEC if $cond) % 97",
        "$INT = max($VEC[$at] + $int for $+at in range($N)) % 97",
        "$FLAG = any($cond for $+at in range($N))",
        "$FLAG = all([$cond for $+int in $VEC])",
    ],
    "closures": [
        "def $+name1($+at):\n if $cond:\n  return $int\n return $int\n$INT = $name1($at) % 97",
        "def $+name1():\n $VEC[$at] += $int\nfor _ in range($N):\n $body\n $name1()",
        "def $+name1($+name2):\n nonlocal count\n count += $name2 % 7\n"
        "for $+at in range($N):\n if $cond:\n  $name1($int)",
        *["bump($VEC, $at, $int)", "$INT = first_over($vec, $int)", "$INT = steps($int)"],
    ],
    "slices": [
        *["$VEC[:$stop] += $int", "$VEC[$stop:] = $int", "$VEC1[:$stop1] = $VEC2[:$stop1] * 1"],
        "$MAT1[$AT1, $AT1:] -= $MAT1[$at, $AT1:] % 5",
        "$MAT1[$AT1 + 1 :, $AT1] = $VEC[$AT1 + 1 :] * 1",
        "$VEC1[:$AT1] += $VEC1[:$AT1][::-1] % 3",
        "$MAT[$AT1:, $AT1:] += np.outer($VEC[$AT1:], $VEC[$AT1:]) % 3",
    ],
    "masks": [
        *["$VEC[$mask] = $int", "$VEC1[$mask1] += $VEC2[$mask1]", "$FVEC[$mask] *= 0.5"],
        *["$MAT[$mask] = $int", "$INT = $VEC[$mask].sum()", "$INT = len($VEC[$mask])"],
    ],
    "selections": [
        *["$+sel = $sel", "$SEL1 = $SEL1[$SEL1 > $int]", "$SEL = $sel", "$SEL += $int"],
        "$+name1 = $sel\n$VEC[: len($name1)] = $name1",
        "$+name1 = $sel\n$MAT[$at, : $name1.size] = $name1",
        "$+name1 = $sel\nif len($name1) > 0:\n $INT = $name1[-1] + $name1.min()",
        "for $+int in $sel:\n $body",
        "for $+at in np.flatnonzero($mask):\n $body",
        "$VEC[np.nonzero($mask)[0]] = $int",
        "_, $+name1, $+name2 = np.unique($vec, return_inverse=True, return_counts=True)\n"
        "$VEC = $name2[$name1] + np.bincount($name1)[0]",
    ],
}

MORE_EXPRESSIONS = {
    "logic": {
        "cond": [
            *["($cond and $cond)", "($cond or $cond)", "(not $cond)", "$int < $int <= $int"],
            "(0 <= $INT1 < $N and $VEC[$INT1] > 0)",
        ],
        "int": ["($int if $cond else $int)", "($int or $int)", "($int and $int)"],
        "float": ["($float if $cond else $float)", "max($float, $float)"],
        "vec": ["($vec if $cond else $vec)"],
    },
    "mixed numbers": {"int": ["int($VEC[$at] % 9)", "min($int, $int)", "int($cond)"]},
    "python": {
        "int": [
            *["(2 ** int($AT) % 97)", "(1 << $AT % 9)", "[4, 0, 7][$AT % 3]", "len(str($AT))"],
            *["np.ones($AT + 1, int).sum()", "round($AT / 2)", "divmod($int, 3)[1]", "(-$AT // 4)"],
            *["np.arange($N)[$AT:].sum()", "np.roll($VEC, $AT)[0]", "sum(range($AT))"],
        ],
        "float": ["(0.5 ** int($AT))", "float($AT)", "(1 / ($AT + 1))"],
        "cond": ["$AT in (1, 8, 11)", "$AT == $N - 1", "bool($int)", "$VEC[$at] in $VEC[:3]"],
    },
    "closures": {"int": ["clamp($int, -2, $int)"]},
    "slices": {
        "int": [
            *["$VEC[:$stop].sum()", "$VEC[$stop:$stop].sum()", "$VEC[: $AT + 1].max()"],
            *["($MAT[$at, :$stop1] @ $VEC[:$stop1])", "$VEC[$AT1 : $AT1 + 3].sum()"],
            *["$VEC[$AT:].argmin()", "len($VEC[$stop:])", "$VEC[max(0, $AT1 - 2) : $AT1].sum()"],
        ]
    },
    "selections": {
        "int": ["$sel.sum()", "len($sel)", "np.sort($sel)[-3:].sum()", "$sel.max(initial=0)"],
        "sel": [
            *["np.unique($vec)", "np.flatnonzero($mask)", "np.sort($sel)", "$sel[::-1]"],
            *["$sel[1:]", "np.cumsum($sel)", "np.diff($sel)", "($sel * 2)", "np.unique($sel)"],
            *["np.concatenate([$sel, $sel])[:$N]", "$VEC[np.where($mask)[0]]"],
        ],
    },
}

VARIABLES = {
    "": [
        ("int", "count", "0"),
        ("int", "total", "a[0]"),
        ("float", "level", "0.0"),
        ("flag", "found", "False"),
        ("vec", "u", "np.zeros($N, int)"),
        ("vec", "v", "b.copy()"),
        ("fvec", "y", "x * 2"),
        ("mat", "w", "m + 1"),
    ],
    "views": [("view", "part", "v[:3]")],
    "lists": [("list", "items", "[1]")],
    "selections": [("sel", "kept", "a[a > 0]")],
    "mixed numbers": [("mixed", "mixed", "0")],
    "state": [
        (None, "state", "State()"),
        ("int", "state.sum", "0"),
        ("vec", "state.row", "a + 1"),
        (None, "table", "{}"),
        ("int", "table['best']", "b[1]"),
        ("fvec", "table['y']", "x.copy()"),
    ],
}
"""What a program with that feature starts with: a kind, a name and a value."""

HELPERS = {
    "State": "class State:\n    pass",
    "bump": "def bump(row, i, by):\n    if by > 0:\n        row[i] += by",
    "clamp": """def clamp(k, low, high):
    if k < low:
        return low
    elif k > high:
        return high
    return k""",
    "first_over": """def first_over(row, limit):
    for i, item in enumerate(row):
        if item > limit:
            return i
    return -1""",
    "steps": """def steps(k):
    k, count = k % 20 + 1, 0
    while k != 1:
        k = k // 2 if k % 2 == 0 else 3 * k + 1
        count += 1
    return count""",
}
