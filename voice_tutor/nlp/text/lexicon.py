"""Word classes from lexicon.toml, and morphology from lemminflect's inflection table."""

import gzip
import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

VerbForm = Literal["base", "third", "past", "participle", "ing"]
_FORM_NAMES = {  # in the column order of the inflection table
    "noun": ("singular", "plural"),
    "verb": ("base", "past", "participle", "ing", "third"),
    "adj": ("adj", "comparative", "est"),
    "adv": ("adv",),
}
INFLECTION_FORMS = ("singular", "plural", "base", "third", "past", "ing")

_LEXICON_DATA = tomllib.loads(Path(__file__).with_name("lexicon.toml").read_text(encoding="utf-8"))
WORD_CLASSES: dict[str, frozenset[str]] = {
    name: frozenset(entry.replace("_", " ") for entry in entries.split())
    for name, entries in _LEXICON_DATA["classes"].items()
}
COUNTRY_BY_NATIONALITY: dict[str, str] = _LEXICON_DATA["countries"]
PLURAL_CORRECTIONS: dict[str, str] = _LEXICON_DATA["false_plurals"]


def _merge_classes(class_names: str) -> frozenset[str]:
    return frozenset().union(*(WORD_CLASSES[name] for name in class_names.split()))


WORD_CLASSES["countable"] = _merge_classes("thing place job unit")
WORD_CLASSES["noun"] = _merge_classes("countable portion mass uncountable plural_only relative appliance")
WORD_CLASSES["auxiliary"] = _merge_classes("be do modal") | {"have", "has", "had"}
WORD_CLASSES["closed"] = _merge_classes(
    "determiner subject object indefinite auxiliary wh conjunction preposition mid_adverb function_word"
) | {"'s"}
STOP_WORDS = frozenset(
    re.findall(r"\w+", "just free charge only about cost price dollar please yes sure much very included")
)


@dataclass(frozen=True)
class VerbParadigm:
    base: str
    third: str
    past: str
    participle: str
    ing: str


@dataclass
class _InflectionTables:
    words: set[str] = field(default_factory=set)
    nominals: set[str] = field(default_factory=set)
    plurals: dict[str, str] = field(default_factory=dict)
    singulars: dict[str, str] = field(default_factory=dict)
    comparatives: set[str] = field(default_factory=set)
    superlatives: set[str] = field(default_factory=set)
    common_verbs: dict[str, VerbParadigm] = field(default_factory=dict)
    verb_forms: dict[str, set[VerbForm]] = field(default_factory=dict)
    uncommon_verbs: dict[str, VerbParadigm] = field(default_factory=dict)
    analyses: dict[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)

    def add_analyses(self, lemma: str, part_of_speech: str, forms: list[str]) -> None:
        if part_of_speech == "verb" and len(forms) == 4:
            forms = [forms[0], forms[1] or forms[0], *forms[2:]]
        for form, variants in zip(_FORM_NAMES.get(part_of_speech, ()), (lemma, *forms), strict=False):
            for word in filter(None, variants.split("/")):
                if word != lemma or form != "plural":
                    self.analyses[word] = (*self.analyses.get(word, ()), (lemma, form))

    def add_noun(self, noun: str, plural: str) -> None:
        self.nominals.update((noun, plural))
        self.plurals[noun] = plural
        if plural != noun:
            self.singulars[plural] = noun

    def add_verb(self, base: str, past: str, participle: str, ing: str, third: str) -> None:
        spellings: dict[VerbForm, str] = {
            "base": base,
            "third": third,
            "past": past,
            "participle": participle or past,
            "ing": ing,
        }
        verb = VerbParadigm(**{form: variants.split("/")[0] for form, variants in spellings.items()})
        for form, variants in spellings.items():
            for word in variants.split("/"):
                if base in WORD_CLASSES["verb"] or base in ("have", "do"):
                    self.common_verbs[word] = verb
                    self.verb_forms.setdefault(word, set()).add(form)
                else:
                    self.uncommon_verbs[word] = verb


def _read_inflection_rows() -> list[str]:
    # Read the file directly: importing lemminflect would load numpy and its neural model.
    spec = find_spec("lemminflect")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("lemminflect")
    table_path = Path(spec.origin).parent / "resources" / "infl_lu.csv.gz"
    return gzip.decompress(table_path.read_bytes()).decode().splitlines()


@cache
def _load_tables() -> _InflectionTables:
    tables = _InflectionTables()
    for row in _read_inflection_rows():
        if not row[0].islower():
            continue
        lemma, part_of_speech, *forms = row.split(",")
        tables.words.update((lemma, *"/".join(forms).split("/")))
        if lemma not in WORD_CLASSES["closed"] or lemma in ("like", "let", "near", "thank"):
            tables.add_analyses(lemma, part_of_speech, forms)
        if part_of_speech == "noun":
            tables.add_noun(lemma, forms[0].split("/")[0])
        elif part_of_speech == "adj":
            tables.nominals.update((lemma, *forms))
            if lemma in WORD_CLASSES["adjective"] and all(forms):
                tables.comparatives.add(forms[0])
                tables.superlatives.add(forms[1])
        elif part_of_speech == "verb" and lemma in WORD_CLASSES["verb"]:
            tables.add_verb(lemma, *forms)
        elif part_of_speech == "verb":
            if len(forms) == 4 and lemma not in WORD_CLASSES["closed"]:
                tables.add_verb(lemma, *forms)
            tables.nominals.add(lemma)  # the table omits some noun senses, such as "bar"
    tables.add_verb("have", "had", "had", "having", "has")
    tables.add_verb("do", "did", "done", "doing", "does")
    tables.add_verb("stay", "stayed", "stayed", "staying", "stays")  # the table has "staid"
    tables.add_verb("learn", "learned/learnt", "learned/learnt", "learning", "learns")
    # Nouns from lexicon.toml are added last, so they take precedence when two nouns share a plural.
    for noun in WORD_CLASSES["countable"] | WORD_CLASSES["portion"]:
        tables.add_noun(noun, _LEXICON_DATA["plurals"].get(noun) or tables.plurals.get(noun, noun + "s"))
        tables.add_analyses(noun, "noun", [tables.plurals[noun]])
    for lemma, forms in _LEXICON_DATA["irregular_forms"].items():
        tables.add_analyses(lemma, forms[0], forms[1:])
    tables.words |= tables.nominals | tables.common_verbs.keys()
    tables.words |= WORD_CLASSES["closed"] | WORD_CLASSES["number"] | WORD_CLASSES["noun"]
    tables.words -= {"", "'s"} | WORD_CLASSES["bare_name"]
    return tables


def extract_content_words(text: str) -> frozenset[str]:
    words = re.findall(r"[a-z]{2,}", re.sub(r"'\w+|(?<=wi)-|(?<=check)-", "", text.lower()))
    stems = (word.removesuffix("s") for word in words if word not in WORD_CLASSES["closed"])
    return frozenset(stems) - STOP_WORDS


def warm_up() -> None:
    """Load the inflection tables, so that the first utterance is not delayed."""
    _load_tables()


def is_english_word(word: str) -> bool:
    """Return whether `word` is a common word rather than only a proper noun. Ignores case."""
    return word.lower() in _load_tables().words


def get_analyses(word: str) -> tuple[tuple[str, str], ...]:
    """Return every (lemma, form) reading of `word`. The forms are the values of `_FORM_NAMES`."""
    if verb := find_overregularized_verb(word):
        return ((verb.base, "overregularized"),)
    analyses = _load_tables().analyses
    if word not in analyses and word.endswith("s"):  # a false plural, such as "informations"
        stem_analyses = analyses.get(PLURAL_CORRECTIONS.get(word, word[:-1]), ())
        return tuple((lemma, "plural") for lemma, form in stem_analyses if form in ("singular", "plural"))
    return analyses.get(word, ())


def may_be_nominal(word: str) -> bool:
    """Return whether `word` can occur in a noun phrase. True if unknown, as it may be a name."""
    if not word or word in WORD_CLASSES["closed"]:
        return False
    return word in _load_tables().nominals or word not in _load_tables().words or word.endswith(("ed", "ing"))


def get_singular(word: str) -> str:
    """Return the singular of `word` if it is a plural noun, otherwise `word` unchanged."""
    if word in WORD_CLASSES["noun"]:
        return word
    return "person" if word == "persons" else _load_tables().singulars.get(word, word)


def is_comparative(word: str) -> bool:
    return word in _load_tables().comparatives


def is_superlative(word: str) -> bool:
    return word in _load_tables().superlatives


def get_common_verb(word: str) -> VerbParadigm | None:
    return _load_tables().common_verbs.get(word)


def inflect_word(word: str, form: str) -> str | None:
    """Return `word` in `form` ("plural", "singular" or a `VerbForm`), or None if it has none."""
    tables = _load_tables()
    if form in ("plural", "singular"):
        return (tables.plurals if form == "plural" else tables.singulars).get(word)
    verb = tables.common_verbs.get(word) or tables.uncommon_verbs.get(word)
    return str(getattr(verb, form)) if verb else None


def find_overregularized_verb(word: str) -> VerbParadigm | None:
    """Return the irregular verb of which `word` is an overregularized past ("writed"), or None."""
    if not word.endswith("ed") or (is_english_word(word) and word not in {"leaved", "flied"}):
        return None
    for base in (word[:-1], word[:-2], word[:-3] * (word[-4:-3] == word[-3:-2]), word[:-3] + "y"):
        verb = get_common_verb(base)
        if verb and verb.base == base and not verb.past.endswith("ed"):
            return None if base in {"learn", "spell", "smell"} else verb
    return None


def has_verb_form(word: str, form: VerbForm) -> bool:
    return form in _load_tables().verb_forms.get(word, ())


def get_lemma(word: str) -> str:
    if word in WORD_CLASSES["be"]:
        return "be"
    if verb := get_common_verb(word):
        return verb.base
    return "a" if word == "an" else get_singular(word)


def get_indefinite_article(word: str) -> str | None:
    """Return "a" or "an", or None if usage varies or the spelling of `word` is ambiguous."""
    if word == "atm" or word.startswith(("hour", "honest", "honor", "honour", "heir")):
        return "an"
    if word.startswith(("unin", "unim", "unid", "ur", "herb", "histor")) or not word[:1].isalpha():
        return None
    if word.startswith(("uni", "use", "usu", "usa", "uti", "ute", "eu", "one", "once")):
        return "a"
    return "an" if word[0] in "aeiou" else "a"
