"""`stvmet starter`."""

import argparse

from STVMetastasisLib.cli.shell import Commands, add_command, progress_bar


def register(commands: Commands) -> None:
    summary = "Train a model on lesions simulated in CTs that have no metastases."
    parser = add_command(commands, "starter", summary, run)
    parser.add_argument(
        "cts",
        nargs="+",
        metavar="CT",
        help="image file, DICOM folder or zip, one a patient; a ct.nii.gz is outlined by the "
        "vertebrae.nii.gz beside it, if there is one",
    )
    parser.add_argument("--out", required=True, metavar="FILE", help="model file to write")
    parser.add_argument(
        "--network",
        action="store_true",
        help="train the lesion network, as in the default model; needs PyTorch, and over an hour",
    )
    parser.add_argument("--spotter", dest="network", action="store_true", help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> None:
    from STVMetastasisLib.jobs.starter import build_starter

    with progress_bar() as progress:
        model = build_starter(
            arguments.cts, arguments.out, network=arguments.network, progress=progress
        )
    print(model.trained_on, f"Cutoff {model.cutoff}. Written to {arguments.out}", sep="\n")
