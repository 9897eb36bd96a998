"""Many processes and threads on one file."""

import os
import subprocess
import sys
import threading

import pytest
from concurrent_log_handler import ConcurrentRotatingFileHandler
from pythonjsonlogger.json import JsonFormatter

import loghandlers
from tests import audit
from tests.handlers.forks import in_forks

AWKWARD = 'a "quoted", two-line\nvalue \\ é'


@pytest.mark.parametrize("kind", audit.KINDS)
def test_32_processes_share_one_rotating_file(kind, tmp_path):
    writers, rows = 32, 60
    log = audit.logger_for(audit.make_handler(kind, tmp_path, maxBytes=20_000, lock_timeout=120))

    def write(writer):
        for n in range(rows):
            late = {f"late{writer % 8}": n} if n == 20 + writer else {}
            log.info("row", extra={"writer": writer, "n": n, "text": AWKWARD, **late})

    in_forks(write, writers)

    files = audit.data_files(kind, tmp_path)
    found = audit.all_rows(kind, tmp_path)
    assert len(files) > 3
    assert max(file.stat().st_size for file in files) <= 20_000
    audit.assert_exactly_once(found, dict.fromkeys(range(writers), rows))
    assert {row["text"] for row in found} == {AWKWARD}
    late = {
        (int(row["writer"]), key, int(row[key])) for row in found for key in row if "late" in key and row[key]
    }
    assert late == {(writer, f"late{writer % 8}", 20 + writer) for writer in range(writers)}


@pytest.mark.parametrize("start", [None, b"", b"writer,", b"wri"])
def test_processes_that_start_together_write_one_whole_header(start, tmp_path):
    path = tmp_path / "log.csv"
    if start is not None:
        path.write_bytes(start)

    def write(writer):
        log = audit.logger_for(loghandlers.CSVRowHandler(path, lock_timeout=120))
        log.info("row", extra={"writer": writer, "n": 0})

    in_forks(write, 8)

    assert path.read_text().startswith("writer,n\n")
    audit.assert_exactly_once(audit.csv_rows(path), dict.fromkeys(range(8), 1))


def test_the_header_does_not_depend_on_the_hash_seed(tmp_path):
    program = (
        "import sys, loghandlers; log = loghandlers.getLogger('a');"
        "log.logger.addHandler(loghandlers.CSVRowHandler(sys.argv[1]));"
        "log.error(extra={'step': 1, 'loss': 2, 'acc': {'top1': 3, 'top5': 4}, 'tags': {'x', 'y', 'z'}})"
    )
    for seed in "123":
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-c", program, tmp_path / f"{seed}.csv"], env=environment, check=True)
    expected = 'step,loss,acc.top1,acc.top5,tags\n1,2,3,4,"[""x"",""y"",""z""]"\n'
    assert {path.read_text() for path in tmp_path.glob("?.csv")} == {expected}


def run_job_threads(path, threads):
    columns = ["jobid", "jobname", "prog", "num_segs", "num_frames", "maxvmem", "cpu", "exit_status"]
    handler = loghandlers.CSVRowHandler(path, columns=columns, missing="NA")
    log = audit.logger_for(handler)

    def run_jobs(instance):
        for job in range(50):
            log.info("job", extra={"jobid": f"{instance}.{job}", "prog": "gmtkEMtrain", "cpu": None})

    running = [threading.Thread(target=run_jobs, args=[n], name=str(n)) for n in range(threads)]
    for thread in running:
        thread.start()
    for thread in running:
        thread.join()
    handler.close()


def test_threads_share_a_job_table(tmp_path):
    run_job_threads(tmp_path / "jobs.tab", 16)
    header, *lines = (tmp_path / "jobs.tab").read_text().splitlines()
    assert header == "jobid\tjobname\tprog\tnum_segs\tnum_frames\tmaxvmem\tcpu\texit_status"
    expected = [f"{n}.{job}\tNA\tgmtkEMtrain\tNA\tNA\tNA\tNA\tNA" for n in range(16) for job in range(50)]
    assert sorted(lines) == sorted(expected)


def test_each_thread_can_have_its_own_job_table(tmp_path):
    threads = 80  # more than a handler keeps open
    run_job_threads(tmp_path / "jobs.{thread}.tab", threads)
    for n in range(threads):
        rows = audit.csv_rows(tmp_path / f"jobs.{n}.tab", "\t")
        assert [row["jobid"] for row in rows] == [f"{n}.{job}" for job in range(50)]


@pytest.mark.parametrize("use_gzip", [False, True])
def test_json_lines_share_a_rotating_file_with_concurrent_log_handler(use_gzip, tmp_path):
    def write(writer):
        kind = loghandlers.JSONLinesHandler if writer % 2 else ConcurrentRotatingFileHandler
        ours = {"lock_timeout": 120} if writer % 2 else {}
        handler = kind(tmp_path / "log.jsonl", maxBytes=8000, backupCount=500, use_gzip=use_gzip, **ours)
        handler.setFormatter(JsonFormatter())
        log = audit.logger_for(handler)
        for n in range(300):
            log.info("row", extra={"writer": writer, "n": n})

    in_forks(write, 6)

    assert len(audit.data_files("jsonl", tmp_path)) > 5
    audit.assert_exactly_once(audit.all_rows("jsonl", tmp_path), dict.fromkeys(range(6), 300))


def test_separate_programs_append_to_a_benchmark_table_that_nanotron_began(tmp_path):
    path = tmp_path / "bench.csv"
    extra_columns = [f"column {n}" for n in range(28)]
    header = ",".join(["job_id,name,nodes,seq_len,tok/s/gpu,Mem Alloc (GB),Total Params", *extra_columns])
    first = "1,old,1,2048,10.00,1.00,1.1B" + ",0" * 28
    path.write_bytes(f"{header}\r\n{first}\r\n".encode())
    program = """if True:
        import logging.config, sys, loghandlers
        entry = {
            "class": "loghandlers.CSVRowHandler", "filename": sys.argv[1], "fsync": True,
            "formats": {"tok/s/gpu": ".2f", "Mem Alloc (GB)": ".2f", "Total Params": "human"},
        }
        logging.config.dictConfig(
            {"version": 1, "handlers": {"table": entry}, "root": {"level": "INFO", "handlers": ["table"]}}
        )
        row = {"name": "llama, 8b", "job_id": int(sys.argv[2]), "nodes": 2, "seq_len": 4096}
        row |= {"tok/s/gpu": 1234.5678, "Mem Alloc (GB)": 7, "Total Params": 8030261248}
        loghandlers.getLogger().info(extra=row | {f"column {n}": n for n in range(28)})
    """
    jobs = [subprocess.Popen([sys.executable, "-c", program, path, str(job)]) for job in range(2, 6)]
    assert [job.wait() for job in jobs] == [0] * 4

    lines = path.read_bytes().decode().split("\r\n")
    rest = ",".join(map(str, range(28)))
    assert lines[:2] == [header, first]
    assert sorted(lines[2:]) == [
        "",
        *(f'{job},"llama, 8b",2,4096,1234.57,7.00,8.03B,{rest}' for job in range(2, 6)),
    ]
