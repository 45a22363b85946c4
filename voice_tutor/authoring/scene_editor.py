"""Manages the teacher's scenes: drafts in the database, and published files in the scenes directory."""

import asyncio
import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from cachetools import LRUCache

from voice_tutor.authoring.scene_check import SceneCheck
from voice_tutor.authoring.scene_form import SCENE_FIELDS, FormValues, Table, apply_action, apply_values
from voice_tutor.authoring.scene_trial import SceneTrial
from voice_tutor.content.encoding import strip_invisible
from voice_tutor.content.toml_files import MAX_FILE_BYTES, get_file_id, parse_toml, read_text
from voice_tutor.domain.scene import humanize_id
from voice_tutor.errors import UserError
from voice_tutor.session.factory import SessionFactory
from voice_tutor.storage import teacher_drafts
from voice_tutor.storage.private_files import write_private_file
from voice_tutor.storage.teacher_drafts import TeacherDraft

BLANK_SCENE = 'title = ""\n\n[[steps]]\nask = []\nmodel = []\n'
MAX_ID_LENGTH = 36
# Activities' ids, and the device names of Windows.
RESERVED_ID_PATTERN = re.compile(r"talk|placement|review|words|lobby|con|prn|aux|nul|(com|lpt)\d")
STALE_FORM_MESSAGE = (
    "This scene was changed in another tab or on disk, so this page was not saved."
    " Copy what you typed, then reload the page."
)
FILE_CONFLICT_MESSAGE = "The scene's file was changed outside the editor. Open the editor again to choose a version."
UNPLAYABLE_MESSAGE = "Learners could not play this scene yet. Fix what is marked in red first."


class ConflictError(UserError):
    """The request is based on an older version of the scene."""


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class EditableScene:
    id: str
    draft: TeacherDraft | None
    path: Path | None  # of the published file
    is_built_in: bool
    file_text: str = ""
    file_digest: str = ""
    read_error: str = ""

    @property
    def text(self) -> str:
        return self.draft.text if self.draft else self.file_text

    @property
    def revision(self) -> str:
        """Identifies the version that a page shows."""
        return _compute_digest(self.draft.text.encode()) if self.draft else f"file-{self.file_digest}"

    @property
    def has_file_conflict(self) -> bool:
        """Whether the published file was written after the draft was created."""
        return bool(self.draft and self.file_digest and self.file_digest != self.draft.base_digest)

    def parse_data(self) -> Table | None:
        """Return None if `text` has a syntax error."""
        with suppress(UserError):
            return parse_toml(self.text, "")
        return None

    def read_title(self) -> tuple[str, str]:
        """Return the English and Chinese title, even if the scene is invalid."""
        rows = SCENE_FIELDS[0].read_rows(self.parse_data() or {})
        return rows[0] if rows and rows[0][0] else (humanize_id(self.id).capitalize(), "")


class SceneEditor:
    """Hold `lock` from `load_scene` until the end of any method that writes."""

    def __init__(self, factory: SessionFactory) -> None:
        self._factory, self._store, self._directory = factory, factory.store, factory.data_directory / "scenes"
        self._checks: LRUCache[str, SceneCheck] = LRUCache(16)
        self.trials: LRUCache[str, SceneTrial] = LRUCache(4)
        self.lock = asyncio.Lock()

    async def load_scene(self, scene_id: str) -> EditableScene | None:
        """`scene_id` is only compared with existing ids, and never becomes part of a path."""
        draft = teacher_drafts.get_draft(self._store.db, scene_id)
        scene = await asyncio.to_thread(self._read_scene, scene_id, draft)
        return scene if scene.draft or scene.path else None

    async def list_own_scenes(self) -> list[EditableScene]:
        drafts = {draft.scene_id: draft for draft in await self._store.read(teacher_drafts.list_drafts)}
        scene_ids = sorted({*drafts, *self._factory.catalog.user_files})
        return await asyncio.to_thread(lambda: [self._read_scene(key, drafts.get(key)) for key in scene_ids])

    def _read_scene(self, scene_id: str, draft: TeacherDraft | None) -> EditableScene:
        catalog = self._factory.catalog
        if not (path := catalog.user_files.get(scene_id) if draft else catalog.files.get(scene_id)):
            return EditableScene(scene_id, draft, None, False)
        is_built_in = scene_id not in catalog.user_files
        try:
            text = read_text(path)
        except UserError as error:
            message = str(error).replace(str(path), path.name)
            return EditableScene(scene_id, draft, path, is_built_in, "", "unreadable", message)
        return EditableScene(scene_id, draft, path, is_built_in, text, _compute_digest(text.encode()))

    async def get_check(self, scene: EditableScene) -> SceneCheck:
        """Return the check of the scene's current text, and cancel that of an earlier text."""
        if not (check := self._checks.get(scene.id)) or check.text != scene.text:
            check = await asyncio.to_thread(SceneCheck, scene.id, scene.text)
            if (previous := self._checks.get(scene.id)) and previous.task:
                previous.task.cancel()
            self._checks[scene.id] = check
        return check

    async def create_draft(self, title: str, source_text: str, page_token: str) -> str:
        """Copy `source_text` under `title`, and return the new id. A repeated `page_token` creates nothing."""
        for draft in await self._store.read(teacher_drafts.list_drafts):
            if draft.page_token == page_token:
                return draft.scene_id
        used_ids = await self._store.read(teacher_drafts.list_used_scene_ids) | set(self._factory.catalog.scene_ids)
        stem = "_".join(re.findall(r"[^\W_]+", title.lower().replace("'", "")))[:MAX_ID_LENGTH].strip("_") or "scene"
        candidates = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        scene_id = next(key for key in candidates if key not in used_ids and not RESERVED_ID_PATTERN.fullmatch(key))
        text = await asyncio.to_thread(apply_values, source_text, "scene", {"title": [title]})
        await self._store.write(teacher_drafts.save_draft, TeacherDraft(scene_id, text, "", page_token))
        return scene_id

    async def save_draft(self, scene: EditableScene, section: str, values: FormValues, action: str) -> str:
        """Store the `values` of `section`, apply any `action`, and return the section to show."""
        revision, page_token = ("".join(values.get(key, [])) for key in ("revision", "page_token"))
        if revision != scene.revision and not (page_token and scene.draft and scene.draft.page_token == page_token):
            raise ConflictError(STALE_FORM_MESSAGE)
        if section == "file":
            text = re.sub(r"\r\n?", "\n", strip_invisible("".join(values.get("text", [scene.text]))))
        else:
            text = await asyncio.to_thread(apply_values, scene.text, section, values)
        if action:  # it shifts the indexes in field names, so the page must reload before it saves again
            (text, section), page_token = await asyncio.to_thread(apply_action, text, section, action), ""
        if len(text.encode()) > MAX_FILE_BYTES:
            raise UserError("A scene may have up to 1 MB. Make it smaller.")
        if text != scene.text:
            base_digest = scene.draft.base_digest if scene.draft else scene.file_digest
            await self._store.write(teacher_drafts.save_draft, TeacherDraft(scene.id, text, base_digest, page_token))
        return section

    async def publish_draft(self, scene: EditableScene, replaced_digest: str) -> None:
        """Write the draft to its file. A file that changed meanwhile is replaced only if it has `replaced_digest`."""
        if not (await self.get_check(scene)).scene:
            raise UserError(UNPLAYABLE_MESSAGE)
        if not scene.draft:
            return
        current = await asyncio.to_thread(self._read_scene, scene.id, scene.draft)
        if current.has_file_conflict and replaced_digest != current.file_digest:
            raise ConflictError(FILE_CONFLICT_MESSAGE)
        await asyncio.to_thread(self._directory.mkdir, exist_ok=True)
        path = current.path or self._directory / Path(f"{scene.id}.toml").name
        await asyncio.to_thread(write_private_file, path, scene.text)
        await self.discard_draft(scene)

    async def discard_draft(self, scene: EditableScene) -> None:
        await self._store.write(teacher_drafts.delete_draft, scene.id)

    async def unpublish_scene(self, scene: EditableScene) -> None:
        """Delete the published file, and keep its text as the draft unless there is one."""
        if scene.read_error or scene.has_file_conflict:
            raise ConflictError(FILE_CONFLICT_MESSAGE)
        await self._store.write(teacher_drafts.save_draft, TeacherDraft(scene.id, scene.text, "", ""))
        await asyncio.to_thread(self._delete_files, scene.id)

    async def delete_scene(self, scene: EditableScene) -> None:
        await asyncio.to_thread(self._delete_files, scene.id)
        await self.discard_draft(scene)

    def _delete_files(self, scene_id: str) -> None:
        for path in self._directory.glob("*"):
            if get_file_id(path) == scene_id:  # both "a.toml" and "a.toml.txt"
                path.unlink(missing_ok=True)
