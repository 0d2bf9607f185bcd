"""Class names, and the choice among them."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fasttrack.core.detections import MAX_NAMED_CLASS_ID, PartialNames

COCO_NAMES = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant",
    "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip

# The id that COCO's own files give each name above. They leave these eleven unused.
COCO_CATEGORY_IDS = tuple(sorted(set(range(91)) - {0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))

ClassChoice = str | Iterable[str | int]

# Names from COCO, Pascal VOC, Cityscapes, BDD100K, KITTI and VisDrone, and their plain synonyms.
_PEDESTRIANS = "person,people,pedestrian,human,man,woman,child"
_PEOPLE = f"{_PEDESTRIANS},rider,cyclist,driver,player,worker"
_CYCLES = "bicycle,bike,motorcycle,motorbike,motor,moped,scooter,tricycle"
_RIDDEN = f"{_CYCLES},wheelchair,stroller,horse,elephant,boat,skateboard,surfboard,snowboard,skis"
_LONG_VEHICLES = "bus,truck,lorry,train,tram,trailer"
_CARRIED = (
    "backpack,handbag,bag,suitcase,umbrella,tie,baseball bat,baseball glove,tennis racket,"
    "helmet,vest,jacket,coat,dress,face,head"
)
_SEATS = "chair,couch,sofa,bench,bed,toilet"
_DISHES = "dining table,diningtable,table,bowl,plate,oven"
_FOOD = "banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,bowl,cup"
# Any class on the left and any on the right are two objects, however much their boxes overlap.
_COMPANIONS = frozenset(
    frozenset((first, second))
    for left, right in (
        (_PEOPLE, f"{_RIDDEN},{_CARRIED},{_SEATS},dining table"),
        ("cat,dog,teddy bear", f"{_SEATS},suitcase,sink,bowl"),
        (_FOOD, _DISHES),
        ("potted plant,pottedplant", "vase"),
    )
    for first in left.split(",")
    for second in right.split(",")
)


def are_companions(first: str, second: str) -> bool:
    """Return whether objects of two classes often share one place, as a rider and a bicycle do."""
    return frozenset((_key(first), _key(second))) in _COMPANIONS


def is_long_vehicle(name: str) -> bool:
    """Return whether a class is one whose sections look like whole objects of it."""
    return _key(name) in _LONG_VEHICLES.split(",")


def is_pedestrian(name: str) -> bool:
    """Return whether a class is that of people, and does not say that they ride."""
    return _key(name) in _PEDESTRIANS.split(",")


def is_cycle(name: str) -> bool:
    """Return whether a class is that of bicycles, motorcycles or the like."""
    return _key(name) in _CYCLES.split(",")


def default_names(class_count: int) -> tuple[str, ...]:
    """Return names for a model that stores none: COCO's for 80 or 91 classes, else numbers."""
    if class_count == COCO_CATEGORY_IDS[-1] + 1:
        return tuple(names_by_id(dict(zip(COCO_CATEGORY_IDS, COCO_NAMES, strict=True))))
    return COCO_NAMES if class_count == len(COCO_NAMES) else tuple(map(str, range(class_count)))


def names_by_id(names: Mapping[Any, str] | Sequence[str]) -> list[str]:
    """Return class names as a list indexed by id, in which an id without one has its number.

    >>> names_by_id({"2": "car", "0": "person"})
    ['person', '1', 'car']
    """
    if not isinstance(names, Mapping):
        return [str(name) for name in names]
    known = {int(number): str(name) for number, name in names.items()}
    if not all(0 <= number <= MAX_NAMED_CLASS_ID for number in known):
        raise ValueError(f"class ids must lie in 0..{MAX_NAMED_CLASS_ID}")
    return [known.get(number, str(number)) for number in range(max(known, default=-1) + 1)]


def split_choice(classes: ClassChoice) -> list[str]:
    """Return the names and ids in "person, car" or ["person", 2] as a list of strings."""
    items = classes.split(",") if isinstance(classes, str) else map(str, classes)
    chosen = [item.strip() for item in items if item.strip()]
    if not chosen:
        raise ValueError(f"classes must name at least one class, got {classes!r}")
    return chosen


def class_ids(classes: ClassChoice, names: Sequence[str] | None) -> list[int]:
    """Return the ids of the chosen classes, given by name in any case or by number.

    >>> class_ids("Car, person, traffic_light", COCO_NAMES)
    [2, 0, 9]
    """
    return [index for item in split_choice(classes) for index in _ids_of(item, names)]


def _ids_of(item: str, names: Sequence[str] | None) -> list[int]:
    keys = [_key(name) for name in names or ()]
    named = [index for index, key in enumerate(keys) if key == _key(item)]
    if named:
        return named
    if item.isdecimal() and (
        names is None or isinstance(names, PartialNames) or int(item) < len(names)
    ):
        return [int(item)]
    if isinstance(names, PartialNames):
        return []
    if names is None:
        raise ValueError(f"the detector gives no class names, so choose {item!r} by its number")
    close = difflib.get_close_matches(_key(item), keys, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"it has: {', '.join(names)}"
    raise ValueError(f"the detector has no class {item!r}; {hint}")


def _key(name: str) -> str:
    return name.casefold().replace("_", " ")
