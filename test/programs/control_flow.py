"""Small functions that each try one way in which Python branches or loops.

They take `x`, 40 floats, and `k`, 40 integers from 0 to 9. The arithmetic is exactly defined, so
results are compared bit for bit. They are in no test module, where pytest rewrites `assert`.
"""

import itertools
import math
from collections import namedtuple

import numpy as np

ROLLED, BRANCHING, UNROLLED = [], [], []


def among(cases):
    return lambda fn: cases.append(fn) or fn


rolled, branching, unrolled = map(among, (ROLLED, BRANCHING, UNROLLED))


def mix(a, b):
    """Enough ops for a loop of 40 steps to be worth rolling."""
    return (a * 0.5 + b) * 0.25 - (a - b * 0.125) * 0.5


# Branches


@branching
def elif_chain(x, k):
    if k[0] < 3:
        y = x + 1
    elif k[0] < 6:
        y = x * 2
    else:
        y = -x
    return y


@branching
def early_returns(x, k):
    if k[0] < 2:
        return x[:3], 0
    y = x * 2
    if k[1] < 5:
        if k[2] < 5:
            return y[3:6], 1
        y += 1
    return y[:3], 2


@branching
def writes_on_one_side(x, k):
    y = x.copy()
    row = y[10:20]
    if k[0] < 5:
        y[12] = 7
    else:
        row *= 2
    return y, row.max()


@branching
def writes_into_an_argument(x, k):
    if k[0] < 5:
        x[k[1]] = 0


@branching
def fills_a_buffer_with_constants(x, k):
    flags = np.zeros(2)
    if k[0] < 5:
        flags[0] = 1
    return flags


@branching
def only_the_taken_side_is_checked(x, k):
    at = k[0] * 10
    return x[at] if at < len(x) else 0.0, at < len(x) and x[at] > 0


@branching
def and_or_give_an_operand(x, k):
    return k[0] and k[1], k[0] or k[1], k[2] % 2 or 5, not k[3]


@branching
def tests_of_mixed_types(x, k):
    return 1 if k[0] and x[0] > 0 or not x[1] * k[1] else 2  # noqa: RUF021


@branching
def chained_comparisons(x, k):
    return 2 <= k[0] < k[1] + 3 <= 10, 1 if 0 < k[2] + 1 < 5 else 0


@branching
def membership(x, k):
    return k[0] in (1, 3, 5, 7), 3 not in k[:5], k[1] in k[2:6]


@branching
def asks_about_a_length(x, k):
    n, window = len(x[k > 7]), x[k[0] : k[0] + 4]
    tests = n in (7, 8), n not in range(8), 6 == n < 9, window.shape == (4,), 0 in window.shape
    numbers = n >> 1, n & 1, 1 << n, np.uint8(250) + n, [10, 20][n % 2]
    return tests, numbers, window * np.hanning(len(window)), window[:1].squeeze()


@branching
def packs_an_argument(x, k):
    kept = x[np.copysign(x, 0.0) > 1]
    x[: len(kept)] = kept
    return x[: len(kept)], x[np.copysign(x, -0.0) > 1]


@branching
def none_until_set(x, k):
    best = None
    for i in range(4):
        if k[i] > 4 and (best is None or x[i] > best):
            best = x[i]
    return np.float64(-1) if best is None else best


@branching
def a_helper_gives_none(x, k):
    def first_above(limit):
        for i in range(5):
            if k[i] > limit:
                return i

    found = first_above(7)
    return -1 if found == None else found  # noqa: E711


@branching
def a_flag_is_true(x, k):
    seen = False
    if k[0] < 5:
        seen = True
    return 1 if seen is True else 2


@branching
def temporaries_may_differ(x, k):
    if k[0] < 5:
        part = x[:3]
        total = part.max()
    else:
        part = k[:7]
        total = x[part[0]]
    return total


@branching
def state_in_objects(x, k):
    class Holder:
        pass

    holder, table, row, calls = Holder(), {"n": 0}, [0.0, 1.0], 0
    holder.x = x[0]

    def bump():
        nonlocal calls
        calls += 1

    if k[0] < 5:
        holder.x = x[1]
        table["n"] += 1
        bump()
    else:
        row[1] = 2.0
    return holder.x, table, row, calls


@branching
def appends_on_one_side(x, k):
    found = [x[0]]
    if k[0] < 5:
        found.append(x[1])
    return np.array(found), len(found)


@branching
def a_loop_over_a_list_breaks(x, k):
    for name, part in {"a": k[:2], "b": k[2:5], "c": k[5:9]}.items():
        size = len(name) + len(part)
        if part.max() > 7:
            break
    else:
        size = -1
    return size


@branching
def jumps_out_of_with_and_try(x, k):
    with np.errstate(all="ignore"):
        try:
            if k[0] < 5:
                return x[0]
        except KeyError:
            pass
    return x[1]


@branching
def any_and_all(x, k):
    return any(k[i] > 7 for i in range(5)), all(v < 9 for v in k), any(k[:3] == 0)


# Loops


@rolled
def carries_python_numbers(x, k):
    total, count, t = 0, 0, 0.0
    for v in x:
        total += mix(v, t)
        count += 1
        t += 0.5
    return total, count, t


@rolled
def narrow_accumulators(x, k):
    small, previous, out = k.astype(np.uint8), 0, np.zeros(40, np.int64)
    total = 0.1
    for i in range(40):
        out[i] = previous - 1
        previous = small[i]
        total = mix(total, x.astype(np.float32)[i])
    return out, total


@rolled
def a_number_becomes_an_array(x, k):
    previous, out = 0, np.zeros(40)
    for i in range(40):
        out[i] = np.sum(np.floor(previous + 1))
        previous = mix(x, x[i])
    return out


@rolled
def starts_with_none(x, k):
    previous, total = None, 0.0
    for v in x:
        if previous is not None:
            total += mix(v, previous)
        previous = v
    return total


@rolled
def steps_and_directions(x, k):
    y = x.copy()
    for i in range(38, 1, -2):
        y[i] = mix(y[i + 1], y[i - 2])
    for j, (a, b) in enumerate(zip(reversed(x), k[3:], strict=False), 2):
        y[j] += mix(a, b)
    for a, b in itertools.pairwise(x):
        y[0] = mix(y[0] + a, b)
    return y, i, j


@rolled
def grids(x, k):
    y = x.reshape(5, 8).copy()
    for i, j in itertools.product(range(1, 5), range(8)):
        y[i, j] = mix(y[i - 1, j], y[i, j - 1])
    for at in np.ndindex(y.shape):
        y[at] = mix(y[at], at[1])
    return y


@rolled
def rows_are_views(x, k):
    y = x.reshape(20, 2) + 1
    for row in y:
        row -= mix(row[::-1], row.max())
    return y


@rolled
def tables_and_lists_of_numbers(x, k):
    weights, total = np.linspace(0, 39, 40), 0.0
    for w, rate in zip(weights, [0.5, 0.25] * 20, strict=True):
        total = mix(total + x[int(w)], rate)
    return total


@rolled
def swaps_its_buffers(x, k):
    u, v = x.copy(), np.zeros(40)
    for _ in range(45):
        v[1:] = mix(u[1:], u[:-1])
        u, v = v, u
    return u, v


@rolled
def swaps_an_argument(x, k):
    v = np.zeros(40)
    for _ in range(k[0] + 10):
        v[1:] = mix(x[1:], x[:-1])
        x, v = v, x
    return x.copy()


@rolled
def changes_then_rebinds_an_argument(x, k):
    for _ in range(60):
        x += 1
        x = mix(x, x[::-1])
    return x


@rolled
def carries_containers(x, k):
    state = namedtuple("State", "u n")(x, 0)
    params, fixed = {"w": x[:3], "b": 0.0}, {"t": 0.0}
    for v in x:
        state = state._replace(u=mix(state.u, v), n=state.n + 1)
        params = {name: mix(p, v) for name, p in params.items()}
        fixed["t"] += v
    return state.u, state.n, params, fixed


@rolled
def appends_and_joins(x, k):
    rows, pairs, both = [x[:2]], [], []
    for i in range(40):
        rows.append(mix(rows[-1], x[i]))
        pairs.append((x[i] + 1, rows[-1][0]))
        both += [i, -i]
    joined = np.concatenate(rows), np.stack(rows, axis=1), np.vstack(rows), np.column_stack(rows)
    return joined, np.array(pairs), rows[7], pairs[-1], sum(both[::2]), max(x for x, _ in pairs)


@rolled
def returns_its_lists(x, k):
    losses, history, y = [None, 0], [], x[:2]
    for i in range(100):
        y = mix(y, x[i % 40])
        losses.append(float(y[0]))
        history.append({"step": i, "y": y})
    return losses, history


@rolled
def the_first_step_changes_a_type(x, k):
    y, total, last = k, 0, None
    for i in range(k[0] + 1):
        y = mix(y, x[i])
        total = total + y
        last = i, y[0]
    return y, total, last


@rolled
def reads_the_list_that_it_fills(x, k):
    ys = [x[0], x[1]]
    for i in range(2, 400):
        ys.append(mix(ys[i - 1], ys[i - 2]) + len(ys))
    return np.array(ys)


@rolled
def keeps_every_tenth(x, k):
    snapshots = []
    for step in range(300):
        x = mix(x, np.roll(x, 1))
        if step % 10 == 0:
            snapshots.append(x)
    return np.stack(snapshots)


@rolled
def gathers_under_a_condition(x, k):
    peaks = []
    for i in range(1, 39):
        if x[i - 1] < x[i] > x[i + 1]:
            peaks.append(i)
    return peaks, x[peaks], [v for v in k if v > 4], max(x[i] for i in peaks)


@rolled
def walks_back(x, k):
    path, i = [], 39
    while i > 0:
        path.append((i, k[i]))
        i -= k[i] + 1
    path.reverse()
    return np.array(path), path[-1], path[::-1]


@rolled
def uses_a_stack(x, k):
    stack, spans = [], np.zeros(40, np.int64)
    for i in range(40):
        while stack and x[stack[-1]] <= x[i]:
            stack.pop()
        spans[i] = i - stack[-1] if stack else i + 1
        stack.append(i)
    return spans


@rolled
def a_list_as_a_table(x, k):
    counts = [0] * 10
    for digit in k:
        counts[digit] += 1
    return counts


@rolled
def comprehensions(x, k):
    squares = np.array([mix(x[i], x[i - 1]) for i in range(40)])
    return squares, sum(mix(a, b) for a, b in zip(x, k, strict=True)), sum(x), min(x)


@rolled
def nested_sums(x, k):
    a, y = np.floor(4 * np.outer(x, x)), np.zeros(40)
    for i in range(40):
        y[i] = sum(a[i, j] * k[j] for j in range(i)) + a[i, :i] @ k[:i]
    return y


@rolled
def breaks_and_continues(x, k):
    total = 0.0
    for i in range(40):
        if k[i] < 3:
            continue
        step = mix(x[i], total)
        if k[i] == 9 and x[i] > 0.5:
            break
        total += step
    else:
        total = -total
    return total, i


@rolled
def returns_from_nested_loops(x, k):
    for i in range(40):
        for j in range(i + 1, 40):
            if k[i] + k[j] == 18 and x[j] > 0.8:
                return i, j
    return -1, -1


@rolled
def runs_no_times(x, k):
    t = 0
    while t < 5 and k[t] < 6:
        t += 1
    y = x.copy()
    for i in range(k[0], k[1]):
        y[i] = 0
    for i in range(k[2], 0, -k[3] - 1):
        y[i] += 1
    return t, y


@rolled
def loops_until_it_returns(x, k):
    n, steps = int(k[0]) + 2, 0
    while True:
        if n == 1:
            return steps
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1


@rolled
def counts_without_end(x, k):
    for i in itertools.count(1):
        if i * i > k.sum():
            break
    return i


@rolled
def a_walrus_and_an_else(x, k):
    i = 0
    while (digit := k[i]) != 0:
        i += 1
        if i == 8:
            break
    else:
        i += 100
    return i, digit


@rolled
def a_while_on_python_numbers(x, k):
    t = 0.0
    while t < 50:
        x = mix(x, t)
        t += 0.25
    return x, t


@rolled
def binary_search(x, k):
    table, low, high = np.sort(x), 0, 40
    while low < high:
        middle = (low + high) // 2
        if table[middle] < x[0]:
            low = middle + 1
        else:
            high = middle
    return low


@rolled
def sorts_in_place(x, k):
    for i in range(1, 40):
        item, j = x[i], i - 1
        while j >= 0 and x[j] > item:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = item


@rolled
def the_best_so_far(x, k):
    best = -np.inf
    for i, v in enumerate(x):
        if mix(v, k[i]) > best:
            best, at = mix(v, k[i]), i
    return best, at


@rolled
def runs_over_a_selection(x, k):
    total = np.float64(0)
    for v in x[k > 4]:
        total = mix(total, v)
    for digit in np.unique(k):
        total += x[k == digit].max()
    return total


@rolled
def shrinks_an_array(x, k):
    order, kept = np.argsort(-x), []
    while order.size > 0:
        kept.append(order[0])
        order = order[1:][k[order[1:]] != k[order[0]]]
    return kept


@rolled
def chooses_by_a_key(x, k):
    nearest = min(range(40), key=lambda i: abs(mix(x[i], k[i])))
    return nearest, max([(1, x[0]), (2, x[1])], key=lambda pair: pair[1])


@rolled
def stops_at_the_first(x, k):
    seen = np.zeros(40)

    def is_large(i):
        seen[i] = 1
        return x[i] > 1

    return any(is_large(i) for i in itertools.count() if k[i] > 0), seen


@rolled
def tells_its_first_step(x, k):
    total = 0
    for v in x:
        total += mix(v, 2 if isinstance(total, int) else 3)
    return total


@rolled
def a_lattice_shrinks(x, k):
    values = np.tile(x, 10)
    for _ in range(399):
        values = np.maximum(mix(values[1:], values[:-1]), 0)
    return values


@rolled
def keeps_a_row_of_a_table(x, k):
    table = np.zeros((40, 2))
    for row in table:
        x = mix(x, row[0])
    return x, row


# Loops that only Python can run


@unrolled
def appends_the_same_dict(x, k):
    latest, history = {}, []
    for v in x:
        latest["v"] = mix(v, v)
        history.append(latest)
    return history[20]["v"]


@unrolled
def sums_one_buffer(x, k):
    buffer = np.zeros(2)

    def filled(v):
        buffer[:] = mix(v, v)
        return buffer

    return sum(filled(v) for v in x)


@unrolled
def a_list_of_two_types(x, k):
    ys = [0]
    for v in k.astype(np.uint8):
        ys.append(v * 20 + v * 3 + v * 5 + v * 7)
    return np.array([v * 20 + v * 3 + v * 5 + v * 7 for v in ys]), max(ys)


@unrolled
def writes_ahead_of_pairwise(x, k):
    for i, (a, b) in enumerate(itertools.pairwise(x)):
        x[i + 1] = mix(a, b)


@unrolled
def leaves_a_generator(x, k):
    scale = [1]

    def scaled():
        scale[0] = 10
        try:
            yield
        finally:
            scale[0] = 1

    for _ in scaled():
        break
    return x * scale[0]


@rolled
def a_count_becomes_a_shape(x, k):
    size = 0
    for i in range(40):
        x = mix(x, x[i])
        size += 1
    return x.reshape(size // 4, 4), [x[0]] * (i - 37), 2**-size


@unrolled
def a_table_becomes_a_shape(x, k):
    sizes = np.zeros(40, int)
    for i in range(40):
        x = mix(x, x[i])
        sizes[i] = i
    return x[: sizes[7]], np.ones(sizes[3])


@unrolled
def the_counter_is_a_key(x, k):
    table, total = {f"w{i}": x[i] for i in range(40)}, 0.0
    for i in range(40):
        total = mix(total, table[f"w{i}"])
    return total


@unrolled
def the_array_grows(x, k):
    y = x[:1]
    for i in range(20):
        y = np.append(y, mix(y[-1], x[i]))
    return y


@unrolled
def integers_outgrow_64_bits(x, k):
    total, factorial = x[0], 1
    for i in range(1, 30):
        factorial *= i
        total = mix(total, x[i]) + 1 / factorial + 2**-i
    return total + math.comb(i, 2)


@unrolled
def catches_an_index_error(x, k):
    total = 0.0
    for i in range(40):
        try:
            total = mix(total, x[i + 5])
        except IndexError:
            total += 1
    return total


@unrolled
def appends_what_it_then_changes(x, k):
    y, history = x[:2].copy(), []
    for i in range(20):
        y += mix(y, x[i])
        history.append(y)
    return np.array(history)


@unrolled
def changes_what_it_has_appended(x, k):
    y, history = x[:2], []
    for i in range(20):
        y = mix(y, x[i])
        history.append(y)
    y += 1
    return np.array(history)


@unrolled
def keeps_another_name(x, k):
    y = x.copy()
    first = y
    for i in range(20):
        if i % 7 == 6:
            y = y + 1
        y[i] = mix(y[i], y[i - 1])
    return y, first


@unrolled
def extends_its_own_list(x, k):
    steps, total = [1] * 30, x[0]
    for step in steps:
        total = mix(total, x[step])
        if len(steps) < 35:
            steps.append(2)
    return total


@unrolled
def a_boundary_has_another_type(x, k):
    small, out = k.astype(np.uint8), np.zeros(40, np.int64)
    for i in range(40):
        left = small[i - 1] if i % 8 else 0
        out[i] = left - 1
    return out


# Failures


class Diverged(ArithmeticError):
    pass


def checked(x, k):
    assert x[0] < 10, f"{x[0]:.1f} is too large for {k[0]}"
    for i in range(40):
        if k[i] > 20:
            raise ValueError(f"digit {i} is too large")
        if k[i] < 0:
            give_up(i)
        x[i] = mix(x[i], k[i])


def give_up(step):
    raise Diverged(f"at step {step}")
