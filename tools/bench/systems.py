"""The ways of sharing a GPU that are compared, and the programs that they are compared on."""

from dataclasses import dataclass

from tools.rig.rig import Gate, Settings


@dataclass(frozen=True)
class System:
    cugate: bool
    mps: bool
    against: bool = False  # the build named by `--against`, in place of the one under test

    @property
    def baseline(self) -> str:
        """Whose processes, running alone, the system is measured against. Never cugate's: its cost must show."""
        return "mps" if self.mps else "time-slicing"

    def gate(self, board: str, priority: str = "normal", settings: Settings | None = None) -> Gate | None:
        return Gate(board, priority, settings or {}, against=self.against) if self.cugate else None

    def environment(self, priority: str) -> dict[str, str]:
        """What MPS has for a priority. Under cugate, `cugate run` must see to that itself."""
        return {"CUDA_MPS_CLIENT_PRIORITY": "1"} if self.mps and not self.cugate and priority == "low" else {}


SYSTEMS = {
    "time-slicing": System(cugate=False, mps=False),
    "mps": System(cugate=False, mps=True),
    "cugate": System(cugate=True, mps=False),
    "cugate-mps": System(cugate=True, mps=True),
    "against": System(cugate=True, mps=False, against=True),
}
SERVERS = {
    "encoder": "4 ms server",
    "resnet": "1 ms server",
    "decoder": "decoder",
    "uploading": "4 ms server with 4 MiB uploads",
    "generate": "transformers' generate",
    "copier": "loop of 1 GiB uploads",
}
TRAINERS = {
    "eager": "eager trainer",
    "graph": "graph trainer",
    "unsynced": "unsynchronised trainer",
    "long": "74 ms kernels",
    "uploading": "trainer with 1 GiB uploads",
}
