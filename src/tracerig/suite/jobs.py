"""Running jobs side by side, with reports on disk that always hold what has finished."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

from tracerig.model.result import Result, Results
from tracerig.process import Crew
from tracerig.report import summarise, write_reports
from tracerig.suite.options import Options


def run_jobs(jobs: Sequence[Callable[[], Result]], options: Options, crew: Crew) -> Results:
    """After Ctrl-C, the results of those that had finished."""
    finished: list[Result | None] = [None] * len(jobs)
    stopping = threading.Event()

    def work(position: int) -> None:
        result = jobs[position]()
        if not stopping.is_set():
            finished[position] = result
            options.on_result(result)

    def report() -> Results:
        ended = [result for result in finished if result]
        results = summarise(ended, interrupted=len(ended) < len(jobs), strict=options.strict)
        write_reports(results, options.out)
        return results

    pool = ThreadPoolExecutor(options.jobs, initializer=crew.join)
    try:
        # An earlier run's green reports must not stand for this one if it is killed.
        results = report()
        running = {pool.submit(work, position) for position in range(len(jobs))}
        while running:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            results = report()
            for job in done:
                job.result()
        return results
    except KeyboardInterrupt:
        stopping.set()
        # It may have come while the reports were being written.
        return report()
    finally:
        stopping.set()
        if None in finished:
            crew.abort()
        pool.shutdown(cancel_futures=True)
