"""The teacher's routes that preview and import a class list, and add one learner."""

import asyncio
import secrets
from collections import Counter
from functools import partial

from fastapi import HTTPException, Request, Response, UploadFile

from voice_tutor.errors import UserError
from voice_tutor.roster.columns import ROLE_NAMES
from voice_tutor.roster.decoding import ENCODING_NAMES
from voice_tutor.roster.entries import create_entry
from voice_tutor.roster.matching import SAME_PERSON_KEY, ImportPlan, plan_import
from voice_tutor.roster.parser import create_single_list, parse_sheets
from voice_tutor.roster.sheets import MAX_ROWS, read_sheets
from voice_tutor.storage.store import Database
from voice_tutor.web import enrollment
from voice_tutor.web.app_state import AppState
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.enrollment_state import Draft
from voice_tutor.web.teacher.rendering import jinja_environment, render_page
from voice_tutor.web.teacher.routing import FormField, create_router, redirect_to

router = create_router()
jinja_environment.globals["create_form_token"] = secrets.token_hex


def _get_draft(app_state: AppState, draft_id: str) -> Draft:
    if not (draft := app_state.enrollment.drafts.get(draft_id)):
        raise HTTPException(404, "That preview has expired. Choose the class list again.")
    return draft


def _create_plan(draft: Draft, db: Database) -> ImportPlan:
    return plan_import(db, draft.class_list, draft.overrides, trusts_class=bool(draft.content))


@router.get("/roster")
async def get_roster_page(class_name: str = "") -> Response:
    return render_page("roster", typed_learner={"class_name": class_name})


@router.post("/roster")
async def upload_class_list(file: UploadFile, app_state: AppStateDependency, class_name: FormField = "") -> Response:
    """`class_name` replaces the class that was guessed for a lone table, and fills in any table that has none."""

    def create_draft(content: bytes) -> Draft:
        sheets, encoding = read_sheets(content)
        draft = Draft(content, sheets, parse_sheets(sheets, encoding, {}), {})
        if class_name:
            tables = [table for sheet in draft.class_list.sheets for table in sheet.tables]
            keys = [f"class-{table.key}" for table in tables if len(tables) == 1 or not table.class_name]
            _apply_form(draft, dict.fromkeys(keys, class_name))
        return draft

    try:
        draft = await asyncio.to_thread(create_draft, await file.read())
    except UserError as error:
        return render_page("roster", 400, roster_error=error, typed_learner={"class_name": class_name})
    app_state.enrollment.drafts[draft_id := secrets.token_hex(16)] = draft
    return redirect_to(f"/roster/{draft_id}")


@router.post("/learners")
async def add_learner(
    app_state: AppStateDependency,
    name: FormField = "",
    class_name: FormField = "",
    student_id: FormField = "",
    pin: FormField = "",
    move: FormField = "",
    token: FormField = "",
) -> Response:
    """Add the learner, or show the preview if it has a question. `move` answers that it is the same person."""
    try:
        entry = create_entry(name, class_name, student_id, pin)
    except UserError as error:
        typed = {"name": name, "class_name": class_name, "student_id": student_id, "pin": pin}
        return render_page("roster", 400, roster_error=error, typed_learner=typed)
    draft_id = enrollment.compute_digest(token or secrets.token_hex(), entry)
    if not enrollment.find_job(app_state, draft_id):
        draft = Draft(b"", [], create_single_list(entry), {SAME_PERSON_KEY: "1"} if move else {})
        if (plan := await app_state.store.read(partial(_create_plan, draft))).problems:
            app_state.enrollment.drafts[draft_id] = draft
            return redirect_to(f"/roster/{draft_id}")
        enrollment.start_import(app_state, draft_id, plan, partial(_create_plan, draft))
    return redirect_to(f"/slips/{draft_id}")


@router.get("/roster/{draft_id}")
async def get_preview_page(draft_id: str, app_state: AppStateDependency, refused: bool = False) -> Response:
    if enrollment.find_job(app_state, draft_id):
        return redirect_to(f"/slips/{draft_id}")
    draft = _get_draft(app_state, draft_id)

    def render_preview(db: Database) -> Response:
        plan = _create_plan(draft, db)
        return render_page(
            "roster_preview",
            draft_id=draft_id,
            draft=draft,
            plan=plan,
            counts=Counter(match.status for match in plan.matches.values()),
            role_names=ROLE_NAMES,
            encoding_names=ENCODING_NAMES,
            was_refused=refused,
        )

    async with draft.lock:
        return await app_state.store.read(render_preview)


def _apply_form(draft: Draft, form: dict[str, str]) -> None:
    """Record the values in `form` that differ from the draft's, so that all other decisions follow from them."""
    decisions = draft.class_list.decisions
    changes = {key: value for key, value in form.items() if decisions.get(key, value) != value}
    overrides = draft.overrides | changes
    overrides |= {key: value for key, value in form.items() if key.startswith("person-") or key == SAME_PERSON_KEY}
    if draft.content and changes:
        sheets, encoding = draft.sheets, draft.class_list.encoding
        if "encoding" in changes:
            sheets, encoding = read_sheets(draft.content, changes["encoding"])
        draft.class_list, draft.sheets = parse_sheets(sheets, encoding, overrides), sheets
    draft.overrides = overrides


@router.post("/roster/{draft_id}")
async def submit_preview(draft_id: str, request: Request, app_state: AppStateDependency) -> Response:
    """Apply the form. If it asks to import, do so only if the result is what the form showed."""
    if enrollment.find_job(app_state, draft_id):
        return redirect_to(f"/slips/{draft_id}")
    draft = _get_draft(app_state, draft_id)
    form = {key: str(value) for key, value in (await request.form(max_fields=3 * MAX_ROWS)).multi_items()}
    async with draft.lock:
        if not enrollment.find_job(app_state, draft_id):
            try:
                await asyncio.to_thread(_apply_form, draft, form)
            except UserError as error:
                raise HTTPException(400, str(error)) from error
            if "import" not in form:
                return redirect_to(f"/roster/{draft_id}")
            plan = await app_state.store.read(partial(_create_plan, draft))
            if plan.problems or plan.version != form["import"]:
                return redirect_to(f"/roster/{draft_id}?refused=1")
            enrollment.start_import(app_state, draft_id, plan, partial(_create_plan, draft))
    return redirect_to(f"/slips/{draft_id}")
