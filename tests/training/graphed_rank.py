"""One of two ranks: DEVICE CASE... For each case it prints whether the update was replayed. Rank 1 has the trouble."""

import logging
import sys
from unittest import mock

import torch
import torch.distributed as dist

import vecrl
from tests.env.drifter import Drifter
from tests.training.tape import TapeRecorder
from vecrl.compute import reads
from vecrl.learn import cpu
from vecrl.learn.optimizer import Optimizer
from vecrl.training import graphs
from vecrl.training import training as training_module
from vecrl.training.torchrun import Place, joined
from vecrl.training.training import Training

SMALL = {"train.rollout_steps": 3, "train.epochs": 1, "train.minibatches": 2}


def spoil(training, case):
    recorder, optimizer = training.update._recorder, training.learner.optimizer
    record, step = recorder.record, optimizer.step

    def record_a_part(*arguments):
        with mock.patch.object(Optimizer, "step", side_effect=RuntimeError("not while capturing")):
            return record(*arguments)

    def record_wrongly(*arguments):
        replay, result = record(*arguments)
        return lambda: (replay(), optimizer.parameters.add_(1)), result

    def record_unusably(*arguments):
        return mock.Mock(side_effect=RuntimeError("no launch")), record(*arguments)[1]

    if case == "waits":
        optimizer.step = lambda norm: (optimizer.learning_rate.item(), step(norm))
    elif case != "sound":
        recorder.record = {"fails": record_a_part, "differs": record_wrongly, "stalls": record_unusably}[case]


def trained(device, peers, case):
    is_off = case == "plain" or (case == "off" and peers.rank == 1)
    task = vecrl.make(Drifter, 9, device, overrides=SMALL | {"seed": peers.rank, "train.cuda_graphs": not is_off})
    training = Training(task, device, peers=peers)
    training.start_alike()
    if peers.rank == 1 and not is_off:
        spoil(training, case)
    losses = [training.run_iteration()["value_loss"] for _ in range(6)]
    return training, (losses, training.learner.state_dict())


def main(device, *cases):
    device, trainings = torch.device(device), []
    torch.set_num_threads(1)
    graphs.logger.addHandler(logging.StreamHandler(sys.stdout))
    graphs.logger.setLevel(logging.WARNING)
    if device.type == "cpu":
        reads.FREE_DEVICES, cpu.is_available = set(), lambda: False
        training_module.recorder_for = lambda _: TapeRecorder()

    def destroy(destroy=dist.destroy_process_group):
        assert not any(training.update.is_replayed for training in trainings), "NCCL would wait for these graphs"
        destroy()

    dist.destroy_process_group = destroy
    with joined(Place.from_environment(), (device,)) as peers:
        expected = trained(device, peers, "plain")[1]
        for case in cases:
            training, result = trained(device, peers, case)
            trainings.append(training)
            print(f"{case}: replayed {training.update.is_replayed}", flush=True)
            torch.testing.assert_close(result, expected, rtol=0, atol=0)


if __name__ == "__main__":
    main(*sys.argv[1:])
