"""The browser's app without a server, and datasets to show in it."""

import numpy as np

import recordloom as rl
from recordloom import features as F
from recordloom.browse.app import PAGE_SIZE, create_app
from recordloom.browse.session import Session
from recordloom.pipelines.discovery.find_files import find
from recordloom.pipelines.parsers.choose_parser import choose_parser
from recordloom.records.limits import DEFAULT_LIMITS
from support.media import photo, recorded, saved, tone
from support.pages import of_class, parse, text

MARKUP = """"'></style></title></svg><script>ran=1</script><img src=x onerror=ran=1>{{7*7}}&lt;"""
PETS = ["cat", "dog", "o'possum"]


def app_of(path, storage_options=None):
    found = find(path, DEFAULT_LIMITS, storage_options)
    return create_app(Session(found, choose_parser(found, DEFAULT_LIMITS, skip_damage=True)))


class Visitor:
    """Asks for pages, and waits until their scans have ended."""

    def __init__(self, path, storage_options=None):
        self.client = app_of(path, storage_options).test_client()

    def get(self, url="/", status=200, **query):
        response = self.client.get(url, query_string=query or None)
        if response.status_code == 202 or b"data-progress" in response.data:
            return self.get(url, status, **query)
        assert response.status_code == status, (url, response.text[-1500:])
        return response

    def page(self, url="/", status=200, **query):
        return parse(self.get(url, status, **query).text)

    def indices(self, url="/", **query):
        """The indices on this page and on all that follow it."""
        page = self.page(url, **query)
        assert page.find(".//*[@id='error']") is None, text(page.find(".//*[@id='error']"))
        found = [int(text(link)[1:]) for link in of_class(page, "open")]
        if (following := page.find(".//a[@data-key='ArrowRight']")) is None:
            return found
        assert len(found) == PAGE_SIZE
        return found + self.indices(following.get("href"))


def write_pets(path):
    """60 examples with a picture, boxes, a mask and a sound, and markup wherever text can be."""
    label = F.ClassLabel(names=PETS)
    features = {
        "image": F.Image(),
        "mask": F.LabeledImage(labels=["background", MARKUP]),
        "label": label,
        "objects": F.Sequence({"box": F.BBoxFeature(), "label": label}),
        "sound": F.Audio(file_format="wav", lazy_decode=True),
        "weight": F.Scalar("float32", optional=True),
        MARKUP: F.Text(),
    }
    rows = [
        {
            "image": saved(photo(20, 40 + n % 2, seed=n)),
            "mask": np.ones((20, 40), np.uint8),
            "label": n % 3,
            "objects": [{"box": [0.2, 0.1, 0.8, 0.5], "label": k} for k in range(n % 4)],
            "sound": recorded(tone(400 * (1 + n % 5))),
            "weight": n / 10 if n % 7 else None,
            MARKUP: MARKUP,
        }
        for n in range(60)
    ]
    rl.write(path, {"train": rows, "test": rows[:2]}, features=features, name="pets")
    return path


def write_episodes(path):
    """Episodes of 5 and 3 steps, whose frames grow brighter by 40 a step."""
    step = {"camera": F.Image(), "action": F.Tensor(shape=(2,), dtype="float32"), "goal": F.Text()}
    rows = [
        {
            "steps": [
                {
                    "camera": np.full((8, 8, 3), 40 * t + 40, np.uint8),
                    "action": [t, -t],
                    "goal": "up",
                }
                for t in range(length)
            ]
        }
        for length in (5, 3)
    ]
    rl.write(path, {"train": rows}, features={"steps": F.Dataset(step)})
    return path
