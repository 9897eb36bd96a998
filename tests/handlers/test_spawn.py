"""Children of multiprocessing and its relatives log through their parent's handlers, once."""

import multiprocessing
import textwrap

import pytest

from tests import audit
from tests.audit import KINDS
from tests.children import run_program
from tests.contention import assert_rows

every_method = pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())

# It imports nothing of loghandlers, as a program that only names the handlers in its configuration.
PRELUDE = """
import logging, logging.config, logging.handlers, multiprocessing, os, sys

def configure(logger="train", level="INFO", formatter=None, **options):
    handlers = {
        "csv": {"class": "loghandlers.CSVRowHandler", "filename": "log.csv"},
        "jsonl": {"class": "loghandlers.JSONLinesHandler", "filename": "log.jsonl"},
        "trace": {"class": "loghandlers.TraceEventHandler", "filename": "log.json"},
        "timeline": {"class": "loghandlers.RotatingTimelineHandler", "directory": "log"},
    }
    logging.config.dictConfig({
        "version": 1,
        "disable_existing_loggers": False,
        "handlers": {name: {**entry, **options} for name, entry in handlers.items()},
        "loggers": {logger: {"level": level, "handlers": list(handlers)}},
    })
    return logging.getLogger(logger).handlers

def work(writer, logger="train.loop", level=logging.INFO):
    for n in range(3):
        logging.getLogger(logger).log(level, "step", extra={"writer": writer, "n": n})

def run(*calls):
    processes = [context.Process(target=call[0], args=call[1:]) for call in calls]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        assert process.exitcode == 0

context = multiprocessing.get_context(sys.argv[1])
"""


def run(folder, method, source):
    return run_program(folder, PRELUDE + textwrap.dedent(source), method).stderr


def assert_written(folder, *writers, kinds=KINDS):
    for kind in kinds:
        assert_rows(kind, folder, **dict.fromkeys(writers, 3))


@every_method
def test_workers_need_no_initializer(tmp_path, method):
    said = run(
        tmp_path,
        method,
        """
        from concurrent.futures import ProcessPoolExecutor

        def have_a_child():
            work("child")
            run((work, "grandchild"))

        if __name__ == "__main__":
            configure(context=["pid"])
            work("parent")
            with context.Pool(1) as pool:
                pool.apply(work, ["pool"])
            with ProcessPoolExecutor(1, mp_context=context) as executor:
                executor.submit(work, "executor").result()
            os.mkdir("elsewhere")
            os.chdir("elsewhere")
            run([have_a_child])
        """,
    )
    assert said == ""
    assert_written(tmp_path, "parent", "pool", "executor", "child", "grandchild")
    assert len({row["pid"] for row in audit.all_rows("csv", tmp_path)}) == 5
    [timeline] = audit.data_files("timeline", tmp_path)
    assert "pevents" in timeline.parts


@every_method
def test_children_write_their_batches_at_exit(tmp_path, method):
    said = run(
        tmp_path,
        method,
        """
        import threading, time
        from concurrent.futures import ProcessPoolExecutor

        def leave_a_thread():
            threading.Timer(0.05, work, ["thread"]).start()
            work("child")

        def configure_and_work():
            configure(flush_interval=600)
            work("own")

        if __name__ == "__main__":
            run([configure_and_work])
            configure(flush_interval=600)
            work("parent")
            with ProcessPoolExecutor(1, mp_context=context) as executor:
                executor.submit(work, "executor").result()
            context.Process(target=leave_a_thread).start()
        """,
    )
    assert said == ""
    assert_written(tmp_path, "own", "parent", "executor", "child", "thread")
    assert all("pevents" in file.parts for file in audit.data_files("timeline", tmp_path))


@every_method
def test_configuring_at_import_doubles_nothing(tmp_path, method):
    said = run(
        tmp_path,
        method,
        """
        def have_a_child():
            work("child")
            run((work, "grandchild"))

        configure()
        if __name__ == "__main__":
            run([have_a_child])
        """,
    )
    assert said == ""
    assert_written(tmp_path, "child", "grandchild")


@every_method
def test_configuring_in_the_child_doubles_nothing(tmp_path, method):
    said = run(
        tmp_path,
        method,
        """
        def initialize_and_work(writer, logger):
            configure(logger)
            work(writer)
            if writer == "above":
                run((work, "grandchild"))

        if __name__ == "__main__":
            configure()
            homes = {"above": "", "same": "train", "below": "train.loop"}
            run(*((initialize_and_work, *home) for home in homes.items()))
        """,
    )
    assert said == ""
    assert_written(tmp_path, "above", "same", "below", "grandchild")


@every_method
def test_a_queue_to_the_parent_doubles_nothing(tmp_path, method):
    said = run(
        tmp_path,
        method,
        """
        def forward_and_work(queue):
            logging.getLogger().addHandler(logging.handlers.QueueHandler(queue))
            work("child")
            run((work, "grandchild"))

        if __name__ == "__main__":
            queue = context.Queue()
            listener = logging.handlers.QueueListener(queue, *configure())
            listener.start()
            run((forward_and_work, queue))
            listener.stop()
        """,
    )
    assert said == ""
    assert_written(tmp_path, "child", "grandchild")


def test_a_queue_that_the_parent_has_for_another_purpose_silences_no_child(tmp_path):
    run(
        tmp_path,
        "fork",
        """
        import queue
        configure()
        logging.getLogger().addHandler(logging.handlers.QueueHandler(queue.Queue()))
        run((work, "child"))
        """,
    )
    assert_written(tmp_path, "child")


def test_levels_filters_and_formatters_come_along(tmp_path):
    said = run(
        tmp_path,
        "spawn",
        """
        def not_filtered(record):
            return record.writer != "filtered"

        def try_everything():
            work("filtered")
            work("debug", level=logging.DEBUG)
            work("below the handler", level=5)
            work("quiet", "train.quiet")
            work("cut off", "train.apart")
            work("disabled", "train.disabled")
            work("by its logger", "root")

        if __name__ == "__main__":
            from pythonjsonlogger.json import JsonFormatter

            for handler in configure("", "NOTSET"):
                handler.setLevel(logging.DEBUG)
                handler.addFilter(not_filtered)
                handler.setFormatter(JsonFormatter(static_fields={"formatted": "yes"}))
            logging.getLogger().addFilter(logging.Filter("nothing"))
            logging.getLogger("train.quiet").setLevel(logging.ERROR)
            logging.getLogger("train.apart").propagate = False
            logging.getLogger("train.disabled").disabled = True
            run([try_everything])
        """,
    )
    assert said == ""
    assert_written(tmp_path, "debug")
    assert {row["formatted"] for kind in KINDS for row in audit.all_rows(kind, tmp_path)} == {"yes"}


def test_what_cannot_be_carried_is_said_and_the_rest_arrives(tmp_path):
    said = run(
        tmp_path,
        "spawn",
        """
        if __name__ == "__main__":
            def only_in_the_parent(record):
                return True

            csv, jsonl, trace, timeline = configure()
            csv.addFilter(lambda record: True)
            jsonl.addFilter(only_in_the_parent)
            run((work, "child"))
        """,
    )
    by_parent, by_child = said.splitlines()
    assert "log.csv" in by_parent and "cannot be pickled" in by_parent
    assert "log.jsonl" in by_child and "only_in_the_parent" in by_child
    assert_written(tmp_path, "child", kinds=["trace", "timeline"])
    assert_written(tmp_path, kinds=["csv", "jsonl"])


def test_a_child_that_cannot_import_us_still_runs(tmp_path):
    said = run(
        tmp_path,
        "spawn",
        """
        if __name__ == "__main__":
            configure()
            run((work, "child"))
        else:
            sys.modules["loghandlers"] = None
        """,
    )
    assert "did not inherit its parent's handlers" in said
    assert_written(tmp_path)


def test_with_inherit_off_a_spawned_child_does_not_even_import_us(tmp_path):
    said = run(
        tmp_path,
        "spawn",
        """
        def work_untouched():
            work("child")
            assert "loghandlers" not in sys.modules

        if __name__ == "__main__":
            configure(inherit=False)
            run([work_untouched])
        """,
    )
    assert said == ""
    assert_written(tmp_path)


def test_handlers_closed_by_a_later_dictconfig_go_on_and_are_inherited(tmp_path):
    said = run(
        tmp_path,
        "spawn",
        """
        if __name__ == "__main__":
            configure()
            work("before")
            logging.config.dictConfig({"version": 1, "disable_existing_loggers": False})
            work("after")
            run((work, "child"))
        """,
    )
    assert said == ""
    assert_written(tmp_path, "before", "after", "child")
    assert all("pevents" in file.parts for file in audit.data_files("timeline", tmp_path))


def test_joblib_workers_inherit_the_handlers_and_write_their_batches(tmp_path):
    pytest.importorskip("joblib")
    said = run(
        tmp_path,
        "spawn",
        """
        import joblib
        configure(flush_interval=600)
        joblib.Parallel(2)(joblib.delayed(work)(writer) for writer in "abcd")
        """,
    )
    assert said == ""
    assert_written(tmp_path, *"abcd")
    assert all("pevents" in file.parts for file in audit.data_files("timeline", tmp_path))


@pytest.mark.parametrize("parallel", ["contextlib.nullcontext(joblib.Parallel(2))", "joblib.Parallel(2)"])
def test_joblib_workers_write_to_the_handlers_of_each_trial(tmp_path, parallel):
    pytest.importorskip("joblib")
    said = run(
        tmp_path,
        "spawn",
        f"""
        import contextlib, joblib, loghandlers
        logger = logging.getLogger("train")
        logger.setLevel(logging.INFO)
        with {parallel} as parallel:
            parallel(joblib.delayed(work)("before") for _ in range(4))
            handlers = [loghandlers.CSVRowHandler(f"{{n}}/log.csv", flush_interval=600) for n in range(3)]
            for trial, handler in enumerate(handlers):
                logger.addHandler(handler)
                parallel(joblib.delayed(work)(f"{{trial}}{{task}}") for task in "abcd")
                logger.removeHandler(handler)
                handler.close()
            parallel(joblib.delayed(work)("after") for _ in range(4))
        """,
    )
    assert said == ""
    for trial in "012":
        assert_written(tmp_path / trial, *(trial + task for task in "abcd"), kinds=["csv"])
