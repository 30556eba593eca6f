"""The command line: it parses and prints. Commands import late, so that help is quick."""

import atexit
import gc
import os
import signal
import sys
import warnings

import click

import pathlung
from pathlung.cli.cohort import batch, evaluate, manifest
from pathlung.cli.single import demo, info, measure, segment
from pathlung.cli.training import sample, train


@click.group(
    commands=[segment, measure, batch, evaluate, info, train, sample, manifest, demo],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(pathlung.__version__, prog_name="pathlung")
def cli() -> None:
    """Segment lungs, diseased parts included, in 3D chest CT.

    Research software, not a medical device.
    """


def main() -> None:
    # What they find wrong with a file, we name ourselves, and without quoting its tags.
    warnings.filterwarnings("ignore", module="pydicom")
    # A scheduler's time limit should leave as little behind as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Our threads are our own; idle BLAS threads only slow the start and defy --threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage. Looking for some, at the exit too, costs a tenth.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    try:
        sys.exit(cli(prog_name="pathlung", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        message, status = "interrupted", 130
    except (pathlung.PathlungError, OSError) as error:
        message, status = str(error), 1
    except MemoryError:
        message, status = "not enough memory", 1
    click.echo(f"pathlung: {message}", err=True)
    sys.exit(status)
