"""Command-line entry point. Commands import their dependencies lazily to keep `--help` fast."""

import errno
import io
import signal
import sys

import typer

from voice_tutor.cli import (
    backup,
    check,
    demo,
    doctor,
    evaluate,
    export,
    facts,
    hand_in,
    kiosk,
    learners,
    options,
    placement,
    practice,
    progress,
    pronounce,
    ray,
    roster,
    scenes,
    traces,
    words,
)
from voice_tutor.errors import UserError

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
ERRNO_HINTS = {
    errno.ENOENT: " Check its name, and that its folder exists.",
    errno.ENOTDIR: " Part of that path is a file, not a folder.",
    errno.EISDIR: " Give the name of a file.",
    errno.EACCES: " Close it if it is open in another program, or choose another place.",
    errno.ENOSPC: " Make room on that disk.",
    errno.EROFS: " Choose another place.",
}

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command("today")(practice.run_today)
app.command("practice")(practice.run_practice)
app.command("talk")(practice.run_talk)
app.command("placement")(placement.run_placement)
app.command("review")(practice.run_review)
app.command("progress")(progress.show_progress)
app.command("words")(words.show_words)
app.command("facts")(facts.manage_facts)
app.command("kiosk")(kiosk.run_kiosk)
app.command("demo")(demo.run_demo)
app.command("check")(check.run_check)
app.command("pronounce")(pronounce.run_pronounce)
app.command("learners")(learners.manage_learners)
app.command("roster")(roster.import_roster)
app.command("export")(export.export_records)
app.command("hand-in")(hand_in.export_lesson_file)
app.command("forget")(learners.delete_learner)
app.command("traces")(traces.show_traces)
app.command("doctor")(doctor.run_doctor)
app.command("backup")(backup.create_backup)
app.command("restore")(backup.restore_from_backup)
app.command("eval")(evaluate.run_eval)
app.command("ray", context_settings=ray.CONTEXT_SETTINGS)(ray.run_ray)
app.add_typer(scenes.app, name="scenes")


@app.callback(invoke_without_command=True)
def run_default_command(context: typer.Context, learner: options.Learner = None) -> None:
    """Practise spoken English. With no command, today's practice starts, by voice."""
    if context.invoked_subcommand and learner is not None:
        raise UserError(f"Put --learner after `{context.invoked_subcommand}`.")
    if context.invoked_subcommand:
        return
    from voice_tutor.terminal.audio_devices import AudioDeviceError

    try:
        practice.run_today(learner=learner)
    except AudioDeviceError as error:
        browser_hint = "Or practise in a browser: run `voice-tutor kiosk`."
        print(f"{error}\n{browser_hint}\nMeanwhile, here is a demo lesson.\n", file=sys.stderr)
        demo.run_demo()


def main() -> None:
    sys.stdin = sys.stdin or io.StringIO()  # None under some schedulers and services
    for stream, encoding in (sys.stdin, "utf-8-sig"), (sys.stdout, "utf-8"), (sys.stderr, "utf-8"):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="replace", newline=None)
    # Re-raise STOP_SIGNALS as SIGINT, so that they run the same cleanup as Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for signal_number in STOP_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # `nohup` ignores SIGHUP
            signal.signal(signal_number, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        try:
            sys.exit(app(standalone_mode=False))
        finally:  # a signal during interpreter shutdown would print a traceback
            for signal_number in signal.SIGINT, *STOP_SIGNALS:
                signal.signal(signal_number, signal.SIG_IGN)
    except KeyboardInterrupt:
        pass
    except UserError as user_error:
        sys.exit(str(user_error))
    except typer.TyperException as usage_error:
        sys.exit(f"{usage_error.format_message()}\nSee `voice-tutor --help`.")
    except OSError as error:
        hint = ERRNO_HINTS.get(error.errno or 0, "")
        sys.exit(f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.{hint}")
