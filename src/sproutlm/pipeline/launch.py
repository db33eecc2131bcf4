"""Start a stage again under torchrun. This is not in dvc.yaml's `cmd`, where a change would rerun the stage."""

import os

from sproutlm.errors import UserError


def needs_launcher(processes: int) -> bool:
    """torchrun reads its options from PET_ variables, which is how several machines join."""
    return "LOCAL_RANK" not in os.environ and (processes > 1 or "PET_NNODES" in os.environ)


def launch(stage: str, processes: int) -> None:
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.elastic.rendezvous.api import RendezvousError
    from torch.distributed.run import get_args_parser, run

    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // processes)))
    one_machine = (
        []
        if "PET_NNODES" in os.environ
        else ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    )
    try:
        run(get_args_parser().parse_args([*one_machine, f"--nproc-per-node={processes}", "-m", f"stages.{stage}"]))
    except SignalException:
        raise KeyboardInterrupt from None
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        raise UserError(
            f"process {rank} of {stage} ended with status {failure.exitcode}, so all were stopped. "
            "`dvc repro` continues from the last checkpoint."
        ) from None
    except RendezvousError as error:
        raise UserError(
            f"the machines did not all join {stage}: {error} Check PET_NNODES and PET_RDZV_ENDPOINT."
        ) from None
