"""Train the default model anew, on the CPU. It needs PyTorch and the real scans.

The long first training never sees the scans of `KEPT_ASIDE`, and is then finished twice: with them,
as the default model, and without, as `held_out.stvmodel`, which can be measured on them.
"""

from pathlib import Path

from measure import DATA, HELD_OUT_FILE

from STVMetastasisLib.cli.shell import progress_bar
from STVMetastasisLib.jobs.starter import load_scan
from STVMetastasisLib.spine.model import STARTER_FILE
from STVMetastasisLib.spine.training.network import STEPS, fit_network_starter, train_network
from STVMetastasisLib.spine.training.variants import TrainingScan

TRAINING = (
    "acrin-nsclc-042 cmb_crc_01068 crlm_1004 crlm_1006 flt_breast_001 hcc_002 hcc_006 hcc_007 "
    "hcc_011 kits_00001 lidc_0001 lidc_0003 lidc_0028 lidc_0295 lidc_0306 lidc_0350 lungdx_a0002 "
    "nlst_101287 radiogenomics_r01_001 tcga_de_a4ma totalseg_example tptbox_l3"
)
KEPT_ASIDE = (
    "flt_breast_013 lidc_0002 lidc_0293 lidc_0314 lungfcp_0001 tcga_34_2605 cptac_c3l_00189 "
    "kits_00000"
)


def ct_of(name: str) -> Path:
    return next(DATA.glob(f"*/{name}/[cC][tT].*"))


def load(names: str) -> dict[str, TrainingScan]:
    return {name: load_scan(ct_of(name)) for name in names.split()}


def main() -> None:
    scans = load(TRAINING)
    with progress_bar() as progress:
        start = train_network(list(scans.values()), STEPS, progress)
    for out, seen in ((HELD_OUT_FILE, scans), (STARTER_FILE, scans | load(KEPT_ASIDE))):
        with progress_bar() as progress:
            fit_network_starter(seen, progress, start).save(out)


if __name__ == "__main__":
    main()
