"""Namesakes' sign-in, and repeated or stale requests to the routes that issue PINs."""

import re

from tests.support.cli import query_database
from tests.support.kiosk import import_class_list, wait_for_slips


def find_pins(response):
    return re.findall(r"<code>(\d+)", response.text)


def test_namesakes_sign_in_by_number_and_are_throttled_separately(kiosk):
    import_class_list(kiosk.sign_in_teacher(), "学号,姓名,密码\n0770001,同名,2468\n0770002,同名,2468".encode())
    client = kiosk.create_client()

    def sign_in(name, pin="2468"):
        return client.post("/api/sign-in", json={"name": name, "pin": pin}).status_code

    assert sign_in("同名") == 401
    assert [sign_in(name, "1111") for name in ["0770001", "同名 0770001"] * 3] == [401] * 5 + [429]
    assert sign_in("０７７０００２") == 204
    assert client.post("/api/pin", json={"current_pin": "2468", "new_pin": "1357"}).status_code == 204
    assert [sign_in("0770002", pin) for pin in ("2468", "1357")] == [401, 204]


def test_repeated_request_shows_the_same_pins_and_a_stale_one_changes_nothing(kiosk):
    teacher, form = kiosk.sign_in_teacher(), {"name": "Slip Lin", "class_name": "Slips", "token": "1"}
    redirects = [teacher.post("/teacher/learners", data=form) for _ in range(2)]
    [pin], repeated_pins = (find_pins(wait_for_slips(teacher, redirect)) for redirect in redirects)
    assert repeated_pins == [pin]
    [[class_id]] = query_database(kiosk.data_directory, "SELECT id FROM classes WHERE name = 'Slips'")
    page = teacher.get(path := f"/teacher/classes/{class_id}/slips")
    assert find_pins(page) == [pin]
    assert "no QR code" in page.text
    form = {"replacing": re.search(r'"replacing" value="(\w+)"', page.text)[1], "scope": "all"}
    redirects = [teacher.post(path, data=form) for _ in range(2)]
    [new_pin], repeated_pins = (find_pins(wait_for_slips(teacher, redirect)) for redirect in redirects)
    assert repeated_pins == [new_pin]
    assert teacher.post(path, data=form | {"scope": "missing"}).status_code == 409
    responses = [
        kiosk.create_client().post("/api/sign-in", json={"name": "Slip Lin", "pin": one}) for one in (pin, new_pin)
    ]
    assert [response.status_code for response in responses] == [401, 204]


def test_list_uploaded_from_a_class_page_defaults_to_that_class(kiosk):
    teacher = kiosk.sign_in_teacher()
    page = teacher.get("/teacher/roster", params={"class_name": "Chosen"}).text
    upload_form = re.search(r'(?s)action="/teacher/roster".*?</form>', page)[0]
    fields = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', upload_form))
    for content, expected_classes in {
        "Name\nUpload Lin": ["Chosen"],
        "Spanish 1 class list\nName,Student number\nUpload Lin,880001": ["Chosen"],
        "Name,Class\nUpload Lin,Listed\nUpload Wu,": ["Listed", "Chosen"],
    }.items():
        page = teacher.post(
            "/teacher/roster", data=fields, files={"file": content.encode()}, follow_redirects=True
        ).text
        assert re.findall(r"<b>Upload \w+</b> (?:\d+ · )?(\w+)", page) == expected_classes


def test_form_error_keeps_the_typed_text_and_preview_escapes_it(kiosk):
    teacher = kiosk.sign_in_teacher()
    teacher.headers["accept-language"] = "zh"
    page = teacher.post("/teacher/learners", data={"name": "<i>Kept", "student_id": "2.02E+07"}).text
    assert 'value="&lt;i&gt;Kept"' in page
    assert "2.02E+07 是被 Excel 缩写的数字" in page
    page = teacher.post("/teacher/roster", files={"file": b"Name,<i>\n<i>Mei,<i>"}, follow_redirects=True).text
    assert "&lt;i&gt;Mei" in page
    assert "<i>" not in page
