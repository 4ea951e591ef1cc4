"""Trains a small network deterministically, eagerly or as a graph, and keeps every loss."""

import torch

from tools.rig.workers import pytorch
from tools.rig.workers.protocol import interrupted, obey, say

WIDTH, BATCH, BATCHES = 1536, 256, 16


class Trainer:
    def build(self, graph):
        torch.use_deterministic_algorithms(True)
        pytorch.begin()
        layers = [part for _ in range(4) for part in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.GELU())]
        self.model = torch.nn.Sequential(*layers).cuda()
        optimizer = torch.optim.SGD(self.model.parameters(), lr=0.05, momentum=0.9)
        self.data = torch.randn(BATCHES, BATCH, WIDTH).cuda()
        self.batch, self.loss, self.losses = self.data[0].clone(), torch.zeros((), device="cuda"), []

        def step():
            optimizer.zero_grad(set_to_none=False)
            loss = (self.model(self.batch) - self.batch.roll(1, 1)).square().mean()
            loss.backward()
            optimizer.step()
            self.loss.copy_(loss.detach())

        self.step = pytorch.as_graph(step) if graph else step
        self.advance()
        return {"allocator": torch.cuda.get_allocator_backend()}

    def advance(self):
        """Several steps are queued at once, so that a spill finds work in flight."""
        losses = []
        for index in range(len(self.losses), len(self.losses) + 4):
            self.batch.copy_(self.data[index % BATCHES])
            self.step()
            losses.append(self.loss.clone())
        self.losses += [loss.hex() for loss in torch.stack(losses).tolist()]

    def train(self):
        say(running=True)
        while not interrupted(0.01):
            self.advance()
        return self.reach(len(self.losses) + 4)

    def reach(self, steps):
        while len(self.losses) < steps:
            self.advance()
        weights = sum(parameter.detach().view(torch.int32).sum().item() for parameter in self.model.parameters())
        return {"losses": self.losses, "weights": weights}


if __name__ == "__main__":
    obey(Trainer())
