"""Runs the trials that have no result yet, side by side."""

import hashlib
import json
import logging
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import torch

from nidplug.base.files import replacing
from nidplug.datasets.files import DataFile, recognise
from nidplug.errors import InputError
from nidplug_training.papers.plan import CIC, NSL_KDD, OFFICIAL, UNSW_NB15, Trial
from nidplug_training.papers.trial import run_trial

log = logging.getLogger(__name__)

RESULTS = "results.json"


def find_splits(folder: Path) -> dict[str, list[Path]]:
    """Each split's files. Only whole partitions count: the sets come with subsets of them, which would leak."""

    def named(*patterns: str) -> list[DataFile]:
        firsts = (next(filter(None, map(recognise, sorted(folder.rglob(name)))), None) for name in patterns)
        return list(filter(None, firsts))

    def cic(pattern: str) -> list[DataFile]:
        return [
            file for file in map(recognise, sorted(folder.rglob(pattern))) if file and file.layout.name == CIC
        ]

    kdd = named("KDDTrain+.*", "KDDTest+.*")
    found = {
        NSL_KDD: kdd,
        OFFICIAL: kdd if len(kdd) == 2 else [],
        UNSW_NB15: named("UNSW_NB15_training-set.*", "UNSW_NB15_testing-set.*"),
        CIC: cic("*.parquet") or cic("*.csv*"),
    }
    if not any(found.values()):
        raise InputError(f"{folder} holds no KDDTrain+.txt, UNSW_NB15_*-set.csv or CIC-DDoS2019 file")
    return {split: [file.path for file in files] for split, files in found.items() if files}


def _key(trial: Trial, files: Sequence[Path]) -> str:
    data = [(file.name, file.stat().st_size) for file in files]
    return hashlib.sha256(repr((trial, data)).encode()).hexdigest()[:16]


def _start_worker(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.backends.cuda.matmul.allow_tf32 = True


def reproduce(folder: Path, trials: Sequence[Trial], out: Path, jobs: int) -> dict[Trial, dict[str, Any]]:
    splits, path = find_splits(folder), out / RESULTS
    keys = {trial: _key(trial, splits[trial.split]) for trial in trials if trial.split in splits}
    if not keys:
        raise InputError(f"{folder} holds data for {', '.join(splits)} only, and none of that was asked for")
    try:
        results = dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged, or not nidplug's: name another --out") from error
    waiting = {trial: key for trial, key in keys.items() if key not in results}
    log.info(f"{len(keys)} trainings on {', '.join(splits)}; {len(waiting)} still to run")
    out.mkdir(parents=True, exist_ok=True)
    threads = max(torch.get_num_threads() // jobs, 1)
    # Spawned, since CUDA does not survive a fork.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker, (threads,))
    try:
        running = {
            pool.submit(run_trial, trial, splits[trial.split], out / f".{key}"): trial
            for trial, key in waiting.items()
        }
        for count, future in enumerate(as_completed(running), 1):
            trial = running[future]
            title = f"{trial.split}, {trial.group}: {trial.name}"
            results[keys[trial]] = {"trial": title} | future.result()
            with replacing(path) as scratch:
                scratch.write_text(json.dumps(results) + "\n", encoding="utf-8")
            log.info(f"{count} of {len(waiting)} done: {title}")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return {trial: results[key] for trial, key in keys.items()}
