"""Assigns a role to each column of a class list.

A column's score for a role is the evidence of its heading multiplied by the fit of its contents. So a heading
never selects contents that contradict it, and distinctive contents need no heading.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from statistics import mean

ROLE_NAMES = {
    "": "Not used",
    "name": "Name",
    "first": "Given name",
    "middle": "Middle name",
    "last": "Family name",
    "class": "Class",
    "grade": "Year, put before the class",
    "student_id": "Student number",
    "pin": "PIN",
}
NAME_ROLES = {"name", "first", "last"}
MIN_ROLE_SCORE = 0.2
CLASS_CODE_WEIGHT = 0.85  # a column of class names is preferred to one of class codes
HAN = "\u3400-\u9fff\U00020000-\U0003134f"
CONTACT_PATTERN = re.compile(r"(?i:\b(parent|guardian|contact|father|mother|buyer)s?\b)|家[长長]|联系人|监护|[父母]亲")
OTHER_PERSON_PATTERN = re.compile(
    r"(?i)\b(teacher|tutor|instructor|lecturer|staff|advis[eo]r|signature)s?\b"
    f"|[老教导導][师師]|班主任|辅导员|签[名字]|制表|审核|{CONTACT_PATTERN.pattern}"
)
_LEARNER_WORDS = "student|stu|std|learner|pupil|participant|trainee|attendee|employee|candidate|member"
_GENDER_PATTERN = re.compile(r"^(boys|girls|men|women|[男女]生)$")  # the headings of two lists side by side
# (role, weight, pattern). Only the first cue that matches counts for its role.
_CUES = [
    (role, weight, re.compile(pattern))
    for role, weight, pattern in (
        ("pin", 1, r"\bpin( ?code)?\b|pass(word|code)|密[码碼]|pin码|口令"),
        ("last", 1, r"\b(last|family|sur) ?name|\blast$|^姓氏?\b|apellidos?|nachname|фамилия"),
        ("first", 1, r"\b(first|given|fore) ?names?|\bfirst$|^名\b|prénom|vorname"),
        ("first", 0.9, r"other names?"),
        ("middle", 1, r"middle ?name"),
        ("grade", 1, r"^(grade|year)( level| group)?$|年[级級]"),
        ("class", CLASS_CODE_WEIGHT, r"\bclass (id|code|no|number)\b|班[级級]?([编編]?[号號]|代[码碼])"),
        ("class", 1, r"\b(class(es|name)?|cls)\b|班[级級别別次]?|\b(klasse|classe|clase|turma|класс|반|クラス|lớp)\b"),
        ("class", 0.8, r"\b(section|cohort|form|home ?room|reg(istration)? group)[s1]?\b|^reg$"),
        ("class", 0.6, r"^(batch|stream|div(ision)?)$"),
        ("class", 0.5, r"\b(groups?|grupo|groupe|gruppe|группа)\b|[小分]?[组組][别別]?"),
        ("class", 0.35, r"\bcourse\b|课程"),
        ("student_id", 1, r"[学學][籍生员]?[证證编編]?番?[号號]|工号|학번|\bsis user id|matri\w+"),
        (
            "student_id",
            0.9,
            rf"\b({_LEARNER_WORDS}|roll|reg\w*|adm\w*|enrol\w*|index)\.? ?(id|no|num\w*|code|ref\w*|#)",
        ),
        ("student_id", 0.7, r"\bid( ?n(o|umber))?\b|^(uln|upn|sid)$|(考生?|考证|员工|会员|报名)[编卡]?号"),
        ("student_id", 0.4, r"^(no|number|#|ref|[编編][号號]|student|learner|学生|学员)$"),
        ("name", 0.5, r"(english|preferred|nick) ?name|英[文语]姓?名字?|昵称|pinyin|拼音"),
        (
            "name",
            1,
            r"\b(full|student|learner)?names?\b|姓名|名字|中文名|氏名|名前|이름|성명|\b(nom(bre|e)?|имя|фио|tên)\b",
        ),
        (
            "name",
            0.7,
            rf"^({_LEARNER_WORDS})s?$|^([学學][生员員]|同学|.{0, 2}[人成]员|员工|考生)$|{_GENDER_PATTERN.pattern}",
        ),
    )
]
_FILLER_PATTERN = re.compile(
    r"\b(student|learner|pupil|chinese|full|your|what|is|of|the|s|no|name|code|number)s?\b"
    r"|[学學][生员員]|中文|您|你|的|所在|行政|教学|专业|名称|\(.*\)|[\W_]"
)
_UNRELATED_PATTERN = re.compile(
    r"user ?name|mail|phone|passport|national|class (time|date|size|rank|fee)"
    r"|(order|ticket|event|course|school|room|family) (id|no|num)|身份证|电话|手机|人数|排名|序号|班长"
)
_SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林高罗郑梁谢宋唐许邓韩冯曹彭曾肖田董潘袁蔡蒋余于杜叶程魏苏吕丁任卢姚沈钟姜崔谭陆范汪廖石金"
    "韦贾夏付方邹熊白孟秦邱侯江尹薛闫段雷龙黎史陶贺毛郝顾龚邵万覃武钱戴严欧莫孔向常汤康易乔赖文施洪季庄温倪章鲁葛伍俞聂柳齐梅傅"
    "張劉陳楊黃趙吳孫馬羅鄭謝許鄧韓馮蕭蔣葉蘇呂盧鍾譚陸賴莊김이박최정강조윤장임한오서신권황안송"
)
_WORD = r"[^\W\d_](?:[^\W\d_]|[\u0300-\u0e7f'’.-])*"


@lru_cache(4096)
def score_heading(text: str) -> dict[str, float]:
    """Return the evidence of the heading `text` for each role. Words that no cue explains weaken it."""
    text = re.sub(rf"^\d+[.、]|(?<=[{HAN}]) (?=[{HAN}])", "", re.sub("(?<=[a-z])(?=[A-Z])|_", " ", text)).lower()
    text = re.sub(rf"(?<=[{HAN}])(?=[a-z])|(?<=[a-z])(?=[{HAN}])", " ", text).strip(" .:*?")
    if len(text) > 80 or OTHER_PERSON_PATTERN.search(text) or _UNRELATED_PATTERN.search(text):
        return {}
    weights: dict[str, float] = {}
    remainder = text
    for role, weight, pattern in _CUES:
        if pattern.search(text):
            weights.setdefault(role, weight)
            remainder = pattern.sub(" ", remainder)
    if weights.keys() & {"first", "middle", "last", "class"}:
        weights.pop("name", None)
    if weights.keys() >= {"first", "last"}:
        weights = {"name": 1}
    return {role: weight * (0.6 if _FILLER_PATTERN.sub("", remainder) else 1) for role, weight in weights.items()}


@lru_cache(4096)
def score_name(text: str) -> float:
    """Return 1 if `text` has the form of a full name, 0.5 if it could be a name, and otherwise 0."""
    text = re.sub(r" ?(\(.*\)|\*|(?<!\d)\d)$", "", text[:100])
    if re.fullmatch(rf"[{HAN}\u3040-\u30ff\uac00-\ud7a3]+", joined := text.replace(" ", "")):
        if joined.endswith("班") or len(joined) > 6:
            return 0
        return 1 if joined[0] in _SURNAMES and 1 < len(joined) < 5 else 0.5
    if not re.fullmatch(rf"{_WORD}((, ?|[ ·•/]){_WORD}){{0,5}}", text):
        return 0
    words = text.split()
    return 1 if "·" in text or (len(words) > 1 and not words[0].islower() and not words[-1].islower()) else 0.5


def is_class_name(text: str) -> bool:
    pattern = r"(?i).{1,20}班\)?|(\S+ ){0,2}(class|group|section)( \w{1,3})?"
    pattern += r"|beginners?|elementary|((pre|upper)[ -])?intermediate|advanced"
    return bool(re.fullmatch(pattern, text)) and score_heading(text).get("class", 0) < CLASS_CODE_WEIGHT


def is_class_title(text: str) -> bool:
    """Return whether `text` names a class, given that it is not a learner's name."""
    pattern = (
        rf"(?!(?i:page|sheet|table|term|week|list|appendix)\b)[^\W\d]+([ -]\w+)? ([A-C]?\d\d?[A-Z]?|[A-F])|[{HAN}]+\d+"
    )
    return is_class_name(text) or bool(re.fullmatch(pattern, text) and not text.startswith(("工作表", "附件", "附表")))


def _get_share(values: list[str], predicate: Callable[[str], object]) -> float:
    return mean(bool(predicate(value)) for value in values)


def _score_column(heading: str, values: list[str], row_count: int, has_cues: bool) -> dict[str, float]:
    """Return the score for each role. `has_cues` is whether any heading of the table is recognised."""
    weights = score_heading(heading)
    if not values:
        return {role: weight / 4 for role, weight in weights.items()}
    distinct_share = len(set(values)) / len(values)
    numbers = [int(value) for value in values if re.fullmatch("[1-9][0-9]{0,2}", value)]
    is_serial = len(numbers) > len(values) / 2 and all(a < b <= a + 5 or b == 1 for a, b in pairwise(numbers))
    letter_share = _get_share(values, lambda value: re.search(r"[^\W\d_]{2}|[^\0-\x7f]|\?\?", value))
    name_fit = mean(map(score_name, values))
    code_share = _get_share(values, lambda value: re.fullmatch(r"(?a)(?=.*\d)#?[\w.,+/ -]+", value))
    long_code_share = _get_share(values, lambda value: re.fullmatch(r"(?!1\d{10}$)[A-Za-z]{0,4}\d{5,14}", value))
    chinese_share = _get_share(values, lambda value: not value.isascii())
    fits = dict.fromkeys(("first", "middle", "last"), letter_share / 2 + 0.5 * bool(name_fit)) | {
        "name": (0.4 * letter_share + 0.5 * name_fit + 0.1 * chinese_share)
        * (0.6 + 0.4 * distinct_share * len(values) / row_count),
        "student_id": code_share * (0 if is_serial and weights.get("student_id", 0) < 0.5 else 1),
        "class": 0.1 if is_serial and len(set(numbers)) > 5 else 1 - 0.1 * _get_share(values, str.isdigit),
        "grade": 1,
        "pin": 1,
    }
    scores = {role: weight * fits[role] for role, weight in weights.items()}
    if not weights and not OTHER_PERSON_PATTERN.search(heading) and not _UNRELATED_PATTERN.search(heading.lower()):
        scores["name"] = name_fit and 0.2 + 0.1 * name_fit * distinct_share * len(values) / row_count
        scores["class"] = 0.3 * _get_share(values, is_class_name)
        if not (heading and has_cues):
            scores["student_id"] = 0.3 * long_code_share * (distinct_share > 0.9)
        if not heading:
            scores["class"] += 0.25 * _get_share(
                values, lambda value: is_class_title(value) or re.fullmatch(r"\d?[A-E]\d?", value)
            )
            scores["class"] += 0.21 * (len(values) > 2 and distinct_share <= 0.5 and not set(values) <= set("男女MF"))
    return scores


def assign_roles(headings: list[str], rows: list[list[str]]) -> list[str]:
    """Return a key of `ROLE_NAMES` for each column. Tables side by side repeat their roles."""
    columns = [[row[index] for row in rows if row[index]] for index in range(len(headings))]
    has_cues = any(map(score_heading, headings))
    scores = [
        _score_column(heading, values, len(rows), has_cues) for heading, values in zip(headings, columns, strict=True)
    ]
    indices: dict[str, int] = {}
    ranking = [(-score, index, role) for index, row in enumerate(scores) for role, score in row.items()]
    for negative_score, index, role in sorted(ranking):
        if -negative_score >= MIN_ROLE_SCORE and role not in indices and index not in indices.values():
            indices[role] = index
    if "name" in indices and not any(headings):
        first, last = indices["name"], indices["name"] + 1
        wide_rows = [row for row in rows if sum(map(bool, row)) > 1]  # without titles
        words = [word for row in wide_rows for word in row[first : last + 1]]
        if (
            last not in indices.values()
            and len(words) == 2 * len(wide_rows) > 0
            and all(re.fullmatch("[A-Z][a-z]+", word) for word in words)
        ):
            indices |= {"first": indices.pop("name"), "last": last}
    if "name" in indices:
        _resolve_name_parts(indices, headings, rows)
    if "grade" in indices:  # it is needed only if two years have a class of the same name
        pairs = {(row[indices["grade"]], row[indices.get("class", indices["grade"])]) for row in rows}
        class_names = [class_name for grade, class_name in pairs if grade and class_name]
        if len(set(class_names)) == len(class_names):
            del indices["grade"]
    roles = [next((role for role in indices if indices[role] == index), "") for index in range(len(headings))]
    name_headings = [heading for heading, role in zip(headings, roles, strict=True) if role in NAME_ROLES]
    if name_headings and name_headings[0] and headings.count(name_headings[0]) > 1:
        return [next((role for role in indices if headings[indices[role]] == text != ""), "") for text in headings]
    if name_headings and _GENDER_PATTERN.match(name_headings[0].lower()):
        return ["name" if _GENDER_PATTERN.match(text.lower()) else "" for text in headings]
    if not has_cues or all(map(is_class_name, filter(None, headings))):  # a grid of names
        for index, values in enumerate(columns):
            is_chinese_name = values and _get_share(values, lambda text: score_name(text) == 1 and text[0] > "\u3400")
            if is_class_name(headings[index]) or ((is_chinese_name or 0) > 0.7 and len(set(values)) == len(values)):
                roles[index] = "name"
    return roles


def _resolve_name_parts(indices: dict[str, int], headings: list[str], rows: list[list[str]]) -> None:
    """Decide whether the "name" column in `indices` is the whole name, one part of it, or no name at all."""
    name_index, parts = indices["name"], indices.keys() & {"first", "last"}
    if parts and score_heading(headings[name_index]).get("name", 0) < 0.7:
        del indices["name"]
    elif len(parts) == 1:
        [part] = parts
        pairs = [(row[name_index].lower(), row[indices[part]].lower()) for row in rows if row[indices[part]]]
        if sum(text in name and text != name for name, text in pairs) < len(pairs) / 2:
            indices["last" if part == "first" else "first"] = indices.pop("name")
    if "name" in indices:
        for role in "first", "middle", "last":
            indices.pop(role, None)
