"""Reads WebShop's two files, and draws the prices and goals as the released environment does."""

import hashlib
import itertools
import json
import os
import random
import re
import warnings
import zlib
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from beacon_envs.webshop.search import SearchIndex
from beacon_rl.errors import InputError
from beacon_rl.files import write_atomically

PRODUCTS_FILE, ATTRIBUTES_FILE = "items_shuffle_1000.json", "items_ins_v2_1000.json"
NOUNS_FILE, SPACY_MODEL = "title_nouns.json", "en_core_web_sm"
# The number of goals in each split of the official files.
SPLITS = {"train": 893, "test": 263, "released_train": 6410, "released_test": 500}
GOALS_PER_PRODUCT = 5  # in `train` and `test`; ten products have two fifths of all goals
NO_PRICE_CAP = 1e6
_HOW_TO_FETCH = (
    "Run `./setup.sh -d small` in https://github.com/princeton-nlp/WebShop, and set WEBSHOP_DATA "
    f"to the folder that holds {PRODUCTS_FILE} and {ATTRIBUTES_FILE}"
)


@dataclass(eq=False)
class Product:
    asin: str
    title: str
    description: str
    features: list[str]
    price_range: list[float]  # one price or two
    options: dict[str, list[str]]  # such as {"size": ["small", "large"]}
    department: str
    query: str  # the search that it was scraped from
    categories: frozenset[str]
    attributes: list[str]  # which no page shows
    instruction: str | None  # None: no goal asks for it
    asked_attributes: list[str]
    nouns: tuple[str, ...] = ()  # of the title, with repeats

    @cached_property
    def price_tag(self) -> str:
        return " to ".join(f"${price}" for price in self.price_range)

    def option_lines(self) -> list[str]:
        return [f"{name}: {', '.join(values)}" for name, values in self.options.items()]

    def search_text(self) -> str:
        options = ", and ".join(self.option_lines())
        return " ".join([self.title, self.description, *self.features[:1], options]).lower()


@dataclass(frozen=True, eq=False)
class ShoppingGoal:
    product: Product
    options: tuple[tuple[str, str], ...]
    price_cap: float

    @property
    def instruction(self) -> str:
        options = ", and ".join(f"{name}: {value}" for name, value in self.options)
        price = f", and price lower than {self.price_cap:.2f} dollars"
        return (
            f"{self.product.instruction}{options and ' with '}{options}"
            f"{price if self.price_cap < NO_PRICE_CAP else ''}"
        )


class Catalogue:
    """The products, in the file's order, and their search index."""

    def __init__(self, folder: Path) -> None:
        items, notes = _read(folder / PRODUCTS_FILE), _read(folder / ATTRIBUTES_FILE)
        self.products: dict[str, Product] = {}
        try:
            for item in items:
                asin = item["asin"]
                if asin != "nan" and len(asin) <= 10 and asin not in self.products:
                    self.products[asin] = _product(item, notes[asin])
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"the files in {folder} are not WebShop's ({error!r}). {_HOW_TO_FETCH}"
            ) from None
        if not any(product.instruction for product in self.products.values()):
            raise InputError(f"the files in {folder} hold no goal. {_HOW_TO_FETCH}")
        _add_nouns(self.products, folder / NOUNS_FILE)
        self._by_asin = sorted(self.products.values(), key=lambda product: product.asin)
        self._index = SearchIndex([product.search_text() for product in self._by_asin])
        self.characters = frozenset().union(
            *(p.title + p.description + "".join(p.features) for p in self._by_asin),
            *(p.search_text() + (p.instruction or "") for p in self._by_asin),
        )
        self.most_options = max(sum(map(len, p.options.values())) for p in self._by_asin)
        self.search = lru_cache(maxsize=2**14)(self._search)

    def _search(self, query: str) -> tuple[Product, ...]:
        return tuple(self._by_asin[row] for row in self._index.search(query))


class Shop:
    """A catalogue, with the prices and the goals that one seed draws."""

    def __init__(self, catalogue: Catalogue, seed: int) -> None:
        self.catalogue, rng = catalogue, random.Random(seed)
        self.prices = {
            asin: rng.uniform(*p.price_range) if len(p.price_range) == 2 else p.price_range[0]
            for asin, p in catalogue.products.items()
        }
        self.goals: list[ShoppingGoal] = []
        for asin, product in catalogue.products.items():
            if product.instruction is None:
                continue
            caps = [float(cap) for cap in range(10, 1000, 10) if cap > self.prices[asin]][:4]
            cap = max(rng.sample(caps, 2)) if len(caps) >= 2 else NO_PRICE_CAP
            names = sorted(product.options)
            for values in itertools.product(*(product.options[name] for name in names)):
                self.goals.append(
                    ShoppingGoal(product, tuple(zip(names, values, strict=True)), cap)
                )
        random.Random(seed).shuffle(self.goals)
        self.split = lru_cache(self._split)

    def _split(self, name: str) -> tuple[list[int], dict[str, Any]]:
        """The split's goals, by number, and its `task_set`."""
        numbers = list(range(len(self.goals)))
        if name.startswith("released"):
            first = SPLITS["released_test"]
            numbers = numbers[:first] if name == "released_test" else numbers[first:]
        else:
            taken, kept = Counter[str](), []
            for number in numbers:
                asin = self.goals[number].product.asin
                taken[asin] += 1
                if is_held_out(asin) == (name == "test") and taken[asin] <= GOALS_PER_PRODUCT:
                    kept.append(number)
            # The products with most goals would otherwise come first.
            numbers = sorted(kept, key=lambda number: zlib.crc32(str(number).encode()))
        if not numbers:
            raise InputError(f"WebShop's split {name} has no goals. {_HOW_TO_FETCH}")
        tasks = "\n".join(self.goals[n].product.asin + self.goals[n].instruction for n in numbers)
        return numbers, {
            "name": f"WebShop {name}",
            "count": len(numbers),
            "full_count": SPLITS[name],
            "digest": hashlib.sha256(tasks.encode()).hexdigest()[:16],
        }


def is_held_out(asin: str) -> bool:
    """A quarter of the products, whatever the seed."""
    return zlib.crc32(asin.encode()) % 4 == 0


def open_shop(seed: int) -> Shop:
    """The shop in `WEBSHOP_DATA`. The environments of one process share it."""
    if not os.environ.get("WEBSHOP_DATA"):
        raise InputError(f"WEBSHOP_DATA is not set. {_HOW_TO_FETCH}")
    folder = Path(os.environ["WEBSHOP_DATA"]).expanduser().absolute()
    try:
        files = [(folder / name).stat() for name in (PRODUCTS_FILE, ATTRIBUTES_FILE)]
    except OSError as error:
        raise InputError(f"cannot open {error.filename}. {_HOW_TO_FETCH}") from None
    return _shop(_catalogue(folder, tuple((f.st_size, f.st_mtime_ns) for f in files)), seed)


@lru_cache(maxsize=2)
def _catalogue(folder: Path, stamps: object) -> Catalogue:
    """`stamps` lets the cache notice a changed file."""
    return Catalogue(folder)


_shop = lru_cache(maxsize=16)(Shop)


def _read(path: Path, remedy: str = _HOW_TO_FETCH) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}. {remedy}") from None


def _product(item: dict[str, Any], notes: dict[str, Any]) -> Product:
    features = item["small_description"]
    prices = (item.get("pricing") or "$100").split("$")[1:3]
    return Product(
        asin=item["asin"],
        title=item["name"],
        description=item["full_description"],
        features=features if isinstance(features, list) else [features],
        price_range=[float(re.sub(r"[^\d.]", "", price)) for price in prices],
        options={
            name.lower(): [each["value"].strip().replace("/", " | ").lower() for each in values]
            for name, values in (item["customization_options"] or {}).items()
            if values is not None
        },
        department=item["category"],
        query=item["query"].lower().strip(),
        categories=frozenset(part.strip() for part in item["product_category"].split("›")),
        attributes=notes.get("attributes", []),
        instruction=notes.get("instruction"),
        asked_attributes=notes.get("instruction_attributes") or [],
    )


def _add_nouns(products: dict[str, Product], path: Path) -> None:
    """Read the titles' nouns, which the score needs. Those that are missing are found and saved."""
    remedy = "Delete it, and it will be made again"
    nouns = _read(path, remedy) if path.exists() else {}
    if not isinstance(nouns, dict) or not all(isinstance(each, list) for each in nouns.values()):
        raise InputError(f"{path} must give a list of nouns for each product. {remedy}")
    if missing := [product for asin, product in products.items() if asin not in nouns]:
        nouns |= _find_nouns(missing, path)
        try:
            write_atomically(path, json.dumps(nouns))
        except OSError as error:
            warnings.warn(f"cannot save {path}, so every run will make it: {error}", stacklevel=1)
    for asin, product in products.items():
        product.nouns = tuple(nouns[asin])


def _find_nouns(products: list[Product], path: Path) -> dict[str, list[str]]:
    try:
        import spacy

        tagger = spacy.load(SPACY_MODEL, disable=["parser", "ner", "lemmatizer"])
    except (ImportError, OSError) as error:
        raise InputError(
            f"WebShop's score needs the nouns of {len(products)} titles that are not in {path}, "
            f"and spaCy finds them ({error}). Run: pip install 'beacon-rl[webshop]' && "
            f"python -m spacy download {SPACY_MODEL}"
        ) from None
    titles = tagger.pipe(product.title for product in products)
    return {
        product.asin: [word.text.lower() for word in title if word.pos_ in ("NOUN", "PROPN")]
        for product, title in zip(products, titles, strict=True)
    }
