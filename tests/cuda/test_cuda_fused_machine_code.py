"""What nvcc made of the fused kernels for an H100. test_cuda_machine_code.py covers them too."""

from test_cuda_machine_code import count, inner_loops, kernels, pytestmark  # noqa: F401

IN_FLOAT32 = r"fused::.*_kernel<(float>|.*TwoTaps|.*AnyTaps<float)"


def test_float32_kernels_have_no_float64():
    found = kernels(IN_FLOAT32)
    assert len(found) == 13
    assert [
        name for name, code in found.items() if count(r"\bD(ADD|MUL|FMA|SETP)\b|F64", code)
    ] == []


def test_every_access_knows_its_address_space():
    found = kernels(r"fused::.*_kernel")
    assert [name for name, code in found.items() if count(r"\b(LD|ST)\.E", code)] == []


def test_a_new_source_row_costs_few_instructions():
    """Four wide loads and 16 products for eight classes, and moving the row before it."""
    for name, code in kernels(r"fused::.*TwoTaps<8>").items():
        steps = [
            loop
            for loop in inner_loops(code)
            if count(r"LDS\.128", loop) == 4 and not count("LDG", loop)
        ]
        assert len(steps) >= 3 and max(map(len, steps)) <= 40, name


def test_a_chunk_is_loaded_whole_before_it_is_stored():
    for name, code in kernels(r"fused::.*TwoTaps<8>").items():
        loops = [
            loop for loop in inner_loops(code) if count("LDG", loop) >= 8 and count("STS", loop)
        ]
        assert len(loops) >= 3, name  # One for each type of logits.
        assert all(count(r"STS\.128", loop) == count("STS", loop) == 2 for loop in loops), name


def test_exponentials_are_single_instructions():
    """std::exp would round its argument first, with FFMA.SAT."""
    for name, code in kernels(r"(softmax|gradient)_kernel<.*(TwoTaps|AnyTaps<float)").items():
        assert count(r"MUFU\.EX2", code) >= 16 and not count(r"FFMA\.SAT", code), name
