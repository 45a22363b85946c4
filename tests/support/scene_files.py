"""A minimal scene file, and a helper that writes user scene files."""

BANK_SCENE = """title = { en = "At the bank", zh = "在银行" }

[[steps]]
ask = "Good morning. How can I help you?"
goal = "Say that you want to change some money."
model = "I'd like to change some money."

[[steps]]
ask = "May I see your passport?"
goal = "Show your passport."
model = "Yes, here is my passport."

[[steps]]
ask = "Would you like large or small bills?"
goal = "Choose large or small bills."
model = "Small bills, please."
"""


def build_scene_toml(**steps):
    """Return a scene file with one step for each `step_id=(question, reference answer)`."""
    return "".join(
        f'[[steps]]\nid = "{step_id}"\nask = "{question}"\ngoal = "Answer."\nmodel = "{answer}"\n'
        for step_id, (question, answer) in steps.items()
    )


def write_scene_file(data_directory, content, filename="bank.toml"):
    """Write `content` (str or bytes) to the user scene directory, and return its path."""
    (data_directory / "scenes").mkdir(exist_ok=True)
    path = data_directory / "scenes" / filename
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
