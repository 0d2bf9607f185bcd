"""Where model files come from: the user's folder, the package, the cache, or their makers."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from fasttrack.core.files import atomic_path
from fasttrack.models.cache import cached_copies, writable_folder
from fasttrack.models.download import failure_reason, fetch_from_hub, fetch_url

SHIPPED_FOLDER = Path(__file__).parent / "weights"


@dataclass(frozen=True)
class WebFile:
    """A file at its makers' own address."""

    url: str
    sha256: str


@dataclass(frozen=True)
class HubFile:
    """The weights of a Hugging Face repository. Those that we name have a commit and a hash."""

    repository: str
    revision: str = "main"
    sha256: str | None = None
    filename: str = "model.safetensors"

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.filename}"


_YOLOX = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0"
_NANOTRACK = (
    "https://raw.githubusercontent.com/HonglinChu/SiamTrackers/"
    "248663fde6bf7c40190cf10ee396d5662919ecd3/NanoTrack/models"
)
_YOLO_FASTEST = (
    "https://raw.githubusercontent.com/dog-qiuqiu/Yolo-Fastest/"
    "96a2900d163196c396e73f3fdab04ca4dd9a2f70/ModelZoo/yolo-fastest-1.1_coco"
)

DOWNLOADS: dict[str, WebFile | HubFile] = {
    "yolox_nano.onnx": WebFile(
        f"{_YOLOX}/yolox_nano.onnx",
        "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
    ),
    "yolox_tiny.onnx": WebFile(
        f"{_YOLOX}/yolox_tiny.onnx",
        "427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7",
    ),
    "yolox_s.onnx": WebFile(
        f"{_YOLOX}/yolox_s.onnx",
        "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063",
    ),
    "nanotrack_v3_backbone.onnx": WebFile(
        f"{_NANOTRACK}/nanotrackv3/nanotrack_backbone.onnx",
        "50be1320abf9384fd3479ea829f95e244cf3f3838190c5ab60c750fb8c1ce828",
    ),
    "nanotrack_v3_head.onnx": WebFile(
        f"{_NANOTRACK}/nanotrackv3/nanotrack_head.onnx",
        "75357903be3f4817c965af16cb5a11fd32b1467f597a408405a98635ac63f61d",
    ),
    "nanotrack_v2_backbone.onnx": WebFile(
        f"{_NANOTRACK}/nanotrackv2/nanotrack_backbone_sim.onnx",
        "530bdd0cd00f19afab79a863e71ba71e3312395a5dc9151af675082bdaaa2fc4",
    ),
    "nanotrack_v2_head.onnx": WebFile(
        f"{_NANOTRACK}/nanotrackv2/nanotrack_head_sim.onnx",
        "0d8c0637be849f092cc7236cae02e55c8b9455ebe37ba50601d6115db4247cd9",
    ),
    "vittrack.onnx": WebFile(
        "https://github.com/opencv/opencv_zoo/raw/main/models/object_tracking_vittrack/"
        "object_tracking_vittrack_2023sep.onnx",
        "2990f0b7cd44d92afa48cd97db6de7be113fc1d9594fddb74e2725c10478e91d",
    ),
    "yolo-fastest-1.1-xl.cfg": WebFile(
        f"{_YOLO_FASTEST}/yolo-fastest-1.1-xl.cfg",
        "c458427acc4fbeabceff4528ef7b65b066c0308ce599460f8ba299eba63abad3",
    ),
    "yolo-fastest-1.1-xl.weights": WebFile(
        f"{_YOLO_FASTEST}/yolo-fastest-1.1-xl.weights",
        "fac5fb41786c1f38f04972a658443b189f48720d7d117f9a044100e98a35b0c5",
    ),
    "yunet_n_dynamic.onnx": WebFile(
        "https://raw.githubusercontent.com/ShiqiYu/libfacedetection.train/"
        "0047ac24afb1a50a0c6105001c89d1b5b805dbf1/onnx/yunet_n_dynamic.onnx",
        "104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12",
    ),
    "detr-resnet-50.safetensors": HubFile(
        "facebook/detr-resnet-50",
        "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    ),
    "dinov2-small.safetensors": HubFile(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "mobilenetv4-small.safetensors": HubFile(
        "timm/mobilenetv4_conv_small.e2400_r224_in1k",
        "331fb803779522b685cf942e15f914fb6741c1eb",
        "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
    ),
    "vit-tiny.safetensors": HubFile(
        "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
        "7d3afdd0cf93ad84d986eb2d6bcc5812ebd0b106",
        "fecf81b492bd13ee7a5297cb74d1d417aac8bf7e1b7d96aed89c4691984587ed",
    ),
    "resnet18.safetensors": HubFile(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
}


def find_model(name: str) -> Path:
    """Return the path of the model file `name`, downloading it once if need be.

    The folder FASTTRACK_MODELS is searched first, then the weights shipped in the package, then
    the cache. A name without a suffix means an ONNX file. Wherever a file listed in `DOWNLOADS`
    is found, it must have the listed SHA-256.

    Raises:
        FileNotFoundError: no such model is known.
        OSError: the download failed.
        ValueError: the file is cut short or is not the expected one.
    """
    filename = name if Path(name).suffix else f"{name}.onnx"
    source = DOWNLOADS.get(filename)
    if path := _find_local(filename, source):
        return path
    if source is None:
        known = sorted({*DOWNLOADS, *(path.name for path in SHIPPED_FOLDER.glob("*.onnx"))})
        raise FileNotFoundError(f"no model is named {name!r}; the known ones: {', '.join(known)}")
    return _download(filename, source)


def shipped_models() -> list[Path]:
    """Return the files in use for the networks that come with the package."""
    shipped = (
        path for path in SHIPPED_FOLDER.iterdir() if path.suffix in (".onnx", ".safetensors")
    )
    return [find_model(path.name) for path in sorted(shipped)]


def find_hub_weights(repository: str) -> Path:
    """Return the safetensors file of a Hugging Face repository, verified if it is one we name."""
    for filename, source in DOWNLOADS.items():
        if isinstance(source, HubFile) and source.repository == repository:
            return find_model(filename)
    filename = f"{repository.replace('/', '--')}.safetensors"
    return _find_local(filename, None) or _download(filename, HubFile(repository))


def _find_local(filename: str, source: WebFile | HubFile | None) -> Path | None:
    user_folder = os.environ.get("FASTTRACK_MODELS")
    folders = [Path(user_folder).expanduser(), SHIPPED_FOLDER] if user_folder else [SHIPPED_FOLDER]
    path = next((folder / filename for folder in folders if (folder / filename).is_file()), None)
    if path is not None and source is not None and file_sha256(path) != source.sha256:
        raise ValueError(
            f"{path} is cut short or is not the file at {source.url} (SHA-256 {source.sha256}). "
            "Remove it, or pass a model of your own by its path"
        )
    return path


def file_sha256(path: Path) -> str:
    """Return the hash of a file, in hexadecimal."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _download(filename: str, source: WebFile | HubFile) -> Path:
    advice = (
        f"Try again, or fetch {source.url} yourself, save it as {filename} in a folder "
        "and set FASTTRACK_MODELS to that folder"
    )
    try:
        return _from_hub(source) if isinstance(source, HubFile) else _from_web(filename, source)
    except _WrongHashError:
        raise ValueError(
            f"the download of {filename} is cut short or has the wrong SHA-256, "
            f"and was discarded. {advice}"
        ) from None
    except Exception as error:  # the HTTP clients behind requests and the hub share no base class
        reason = failure_reason(error)
        raise OSError(f"could not download {filename} ({reason}). {advice}") from error


class _WrongHashError(Exception):
    """What arrived is not the expected file."""


def _from_web(filename: str, source: WebFile) -> Path:
    """Return the verified file in the cache."""
    for path in cached_copies(filename):
        if file_sha256(path) == source.sha256:
            return path
    with atomic_path(path := writable_folder() / filename) as temporary:
        fetch_url(source.url, temporary, filename)
        if file_sha256(temporary) != source.sha256:
            raise _WrongHashError
    return path


def _from_hub(source: HubFile) -> Path:
    """Return the verified file in the hub's cache."""
    path = fetch_from_hub(source.repository, source.filename, source.revision)
    if source.sha256 is None or source.sha256 == file_sha256(path):
        return path
    path.resolve().unlink()  # the hub's cache links each name to a blob
    path.unlink(missing_ok=True)
    raise _WrongHashError
