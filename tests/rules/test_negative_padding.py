import pytest

from tests.rewriting import builder, only_conv, optimized, refusal

RULE = "negative-padding-as-slice"


def test_the_negative_amounts_are_sliced_off_and_the_others_stay():
    b = builder()
    after = optimized(b.build(b.conv(b.input((1, 7, 9, 1)), padding=[(4, -2), (-5, 2)])), RULE)
    conv = only_conv(after)
    assert after.type(conv.x).shape == (1, 5, 4, 1)
    assert conv.geometry.padding == ((4, 0), (0, 2))


def test_a_free_size_stays_free():
    b = builder()
    after = optimized(b.build(b.conv(b.input((1, None, 4, 1)), padding=[(-1, -2), (1, 1)])), RULE)
    assert after.type("x").static_shape is None
    assert only_conv(after).geometry.padding == ((0, 0), (1, 1))


@pytest.mark.parametrize(("size", "found"), [(2, "2 − 3 leaves -1"), (None, "H − 3")])
def test_refuses_a_cut_that_may_reach_into_the_zeros(size, found):
    b = builder()
    graph = b.build(b.conv(b.input((1, size, 3, 1)), padding=[(-3, 4), (0, 0)]))
    assert f"the slice keeps some cells: on axis 1, {found}" in refusal(graph, RULE)
