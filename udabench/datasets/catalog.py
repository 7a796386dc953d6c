"""The built-in datasets."""

import re

from udabench.datasets.dataset import Dataset, Domain, Found
from udabench.datasets.digits import read_digits
from udabench.errors import UdabenchError
from udabench.plugins.hooks import hookimpl

OFFICE31_CLASSES = tuple(
    """back_pack bike bike_helmet bookcase bottle calculator desk_chair desk_lamp desktop_computer
    file_cabinet headphones keyboard laptop_computer letter_tray mobile_phone monitor mouse mug
    paper_notebook pen phone printer projector punchers ring_binder ruler scissors speaker stapler
    tape_dispenser trash_can""".split()  # noqa: SIM905
)
_AMAZON = Domain("amazon", 2817, "bc308b4aa8a5cf9dabebde2d4bc39b98c113e7d5eed7c0aaf3ac7cfca86301a1")
_DSLR = Domain("dslr", 498, "63e4de4c551c0243292bb4af8aed4d0ea2b6872912f14e43f091e27aaad782f8")
_WEBCAM = Domain("webcam", 795, "c7863ce4ff798a40d46ecb64aacb9c50cde9dcfb8a30999b61057f1903e5e006")
_REFURBISHED_CONTENT = "855075cfa08c0c829ae12901045a3a17f673971a786130ced3ad5328d6c2092e"
_REPLACEMENTS = 834


def _verify_refurbished(amazon: Found) -> str | None:
    """Counts and classes equal plain Office-31's, but 834 `frame_*` files became `replacement_*`."""
    if amazon.content == _REFURBISHED_CONTENT:
        return None
    if not amazon.paths:
        return "Unverified: amazon's features have no paths, so they may be plain Office-31's."
    if amazon.content == _AMAZON.content or all(re.search(r"frame_\d+\.\w+$", p) for p in amazon.paths):
        raise UdabenchError(
            f"This amazon domain is plain Office-31: it lacks the {_REPLACEMENTS} replacement images of the "
            f"refurbished set. Use it as 'office31'.\n{OFFICE31_REFURB.download}"
        )
    if (count := sum("replacement_" in path for path in amazon.paths)) != _REPLACEMENTS:
        return f"Unverified: amazon has {count} of the {_REPLACEMENTS} replacement images."
    return None


OFFICE31 = Dataset(
    "office31",
    (_AMAZON, _DSLR, _WEBCAM),
    OFFICE31_CLASSES,
    citation="Saenko, Kulis, Fritz and Darrell, ECCV 2010",
    download="Download domain_adaptation_images.tar.gz from https://faculty.cc.gatech.edu/~judy/domainadapt/"
    " and unpack it.",
)
OFFICE31_REFURB = Dataset(
    "office31-refurb",
    (Domain("amazon", 2817, _REFURBISHED_CONTENT, _verify_refurbished), _DSLR, _WEBCAM),
    OFFICE31_CLASSES,
    citation="Ringwald and Stiefelhagen, WACV 2021",
    download="Download Modern Office-31, whose amazon, dslr and webcam are Refurbished Office-31, from "
    "https://drive.google.com/file/d/1p7ecv9kP3YbmdiY49vSjTaG0Aw51n26x/view and unpack it.",
)
DIGITS = Dataset(
    "digits",
    (
        *(Domain("mnist", 60_000), Domain("mnist-test", 10_000)),
        *(Domain("usps", 7291), Domain("usps-test", 2007), Domain("svhn", 73_257)),
    ),
    tuple("0123456789"),
    citation="MNIST: LeCun, Cortes and Burges. USPS: Hull, 1994. SVHN: Netzer et al., 2011",
    download="Put in one folder: the four MNIST files (train-images-idx3-ubyte.gz and its kin) from "
    "https://ossci-datasets.s3.amazonaws.com/mnist/, usps.bz2 and usps.t.bz2 from "
    "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass/, and "
    "http://ufldl.stanford.edu/housenumbers/train_32x32.mat",
    reader=read_digits,
)


@hookimpl
def udabench_datasets() -> list[Dataset]:
    return [OFFICE31, OFFICE31_REFURB, DIGITS]
