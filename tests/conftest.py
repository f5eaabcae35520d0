"""The options of the tests. pytest finds them here whichever tests are picked."""

from support.kernels import KINDS


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=15, help="how often the chaos test kills tetherd")
    parser.addoption("--seed", type=int, default=1, help="for the chaos test's random choices")
    parser.addoption(
        "--sweep", action="store_true", default=False, help="give each PyTorch rank every fault"
    )
    parser.addoption(
        "--corpus", action="store_true", default=False, help="run every hang and healthy job"
    )
    kinds = "; ".join(f"{kind}: {meaning}" for kind, meaning in KINDS.items())
    parser.addoption("--kernel", choices=KINDS, help=f"run tether as on another kernel ({kinds})")
