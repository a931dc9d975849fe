"""One run of `grade`: takes the class through the checks, and writes the grade folder."""

import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from importlib.util import find_spec

from rich.progress import MofNCompleteColumn, Progress

from explainlab.errors import ExplainlabError
from explainlab.files import write_atomically
from explainlab.learner.terminal import make_console, show_notes
from explainlab_staff.grading import summary
from explainlab_staff.grading.batch import GradedStudent, grade_batch
from explainlab_staff.grading.changes import Change, changes
from explainlab_staff.grading.fingerprints import terms_of
from explainlab_staff.grading.folder import (
    CHANGES,
    FOR_CANVAS,
    GRADEBOOK,
    GRADES,
    INDEX,
    RETURN,
    SIMILAR,
)
from explainlab_staff.grading.ledger import digest_of
from explainlab_staff.grading.pages import Facts, class_page, code_page, feedback
from explainlab_staff.grading.planning import Plan, Request, planned
from explainlab_staff.grading.pool import LocalPool, Pool, default_jobs
from explainlab_staff.grading.results import conclude
from explainlab_staff.grading.returning import returned
from explainlab_staff.grading.similarity import Similarity
from explainlab_staff.grading.summary import ClassResults, Row, Summary
from explainlab_staff.grading.tables import csv_of_lines, number
from explainlab_staff.grading.texts import Code, text_file
from explainlab_staff.intake.students import Student, id_order


@dataclass(frozen=True)
class GradedClass:
    plan: Plan
    results: ClassResults
    facts: Facts


def grade_class(request: Request) -> GradedClass:
    with planned(request) as plan:
        pool = _open_pool(request, plan)
        with closing(pool):
            warnings = [f"Protection is off: student code can {x}." for x in pool.unprotected]
            show_notes(make_console(stderr=True), warnings)
            plan.save()
            # In the grade folder, so that a full temporary disk cannot cost the whole run.
            with tempfile.TemporaryFile(dir=plan.folder.private) as spool:
                with zipfile.ZipFile(spool, "w", zipfile.ZIP_DEFLATED) as to_return:
                    results = ClassResults(plan.course.assignment)
                    run = _Run(plan, to_return, results, terms_of(plan.course))
                    run.grade(pool)
                spool.seek(0)
                if to_return.namelist():
                    write_atomically(plan.folder.path / RETURN, spool)
                else:
                    (plan.folder.path / RETURN).unlink(missing_ok=True)
    return GradedClass(plan, run.results, run.finish(pool.unprotected))


def _open_pool(request: Request, plan: Plan) -> Pool:
    if request.scheduler is None:
        return LocalPool(plan.course, plan.private, request.jobs or default_jobs())
    if find_spec("distributed") is None:
        raise ExplainlabError('--scheduler needs Dask. In the checkout: pip install ".[cluster]"')
    from explainlab_staff.grading.cluster import ClusterPool

    return ClusterPool(plan.course, plan.private, request.scheduler)


@dataclass
class _Run:
    plan: Plan
    to_return: zipfile.ZipFile
    results: ClassResults
    terms: dict[str, str]
    """As they were when grading began: a file of checks may be edited during a long run."""
    unreturned: list[str] = field(default_factory=list)

    def grade(self, pool: Pool) -> None:
        plan, columns = self.plan, [*Progress.get_default_columns(), MofNCompleteColumn()]
        self.similarity = Similarity(plan.course.assignment)
        with Progress(
            *columns, console=make_console(stderr=True), refresh_per_second=2
        ) as progress:
            task = progress.add_task("Grading", total=len(plan.students))
            for each in grade_batch(
                plan.students, plan.course, plan.adjustments, pool, plan.folder
            ):
                self._take(each)
                progress.advance(task)
        self.results.rows.sort(key=lambda row: id_order(row.id))

    def _take(self, graded: GradedStudent) -> None:
        plan, student, reading = self.plan, graded.student, graded.reading
        course, folder, code = plan.course, plan.folder, Code.of(reading.work)
        own = plan.adjustments.get(student.id, [])
        report = conclude(course, student, reading, graded.report, plan.marks, own)
        page, text = feedback(course, report)
        listing = code_page(course.assignment, report, code, folder.names[student.id])
        folder.write_student(student.id, report.model_dump_json(indent=1), page, listing)
        texts = {code.digest: code} | {a.digest: a for a in reading.sheet.answers.values()}
        for digest, each in texts.items():
            if digest and not (folder.private / text_file(digest)).exists():
                folder.write(text_file(digest), each)
        if file := returned(student, page, text):
            self.to_return.writestr(*file)
        elif student.site in ("Canvas", "Moodle") and not student.missing:
            self.unreturned.append(student.id)
        causes = {result.name: result.cause for result in report.exercises}
        self.similarity.add(student.id, student.team, code, causes)
        row = Row.of(
            report,
            ids=_lasting_ids(student),
            gradebook_id=student.gradebook_id,
            section=student.section,
            is_excused=bool(plan.gradebook and plan.gradebook.is_excused(student.gradebook_id)),
            files=digest_of(student),
            code=code.digest,
            answers={name: each.digest for name, each in reading.sheet.answers.items()},
        )
        row.notes += student.remarks
        self.results.add(row, report)
        self.results.reused += graded.reused

    def finish(self, unprotected: list[str]) -> Facts:
        plan, results, folder = self.plan, self.results, self.plan.folder
        course, notes = plan.course, [*plan.notes, *self._notes()]
        now = Summary(
            max_score=course.assignment.total,
            rows=results.rows,
            questions=course.assignment.written,
            late=course.late,
            terms=self.terms,
            tables=plan.tables,
            first_seen=plan.first_seen.used,
        )
        if book := plan.gradebook:
            folder.write_sheet(GRADEBOOK, filled := book.filled(now.rows, now.max_score, notes))
            if not book.is_importable:
                folder.write_sheet(FOR_CANVAS, book.with_commas(filled))
                notes.append(f"Canvas reads only commas and semicolons, so upload {FOR_CANVAS}.")
        moved, pairs = list(changes(plan.before, now)), self.similarity.pairs()
        facts = Facts(plan.kind, course.seed, plan.strays, unprotected, notes, moved, pairs)
        digests = {row.id: row.code for row in results.rows}
        page = class_page(
            results,
            facts,
            folder.names,
            lambda i: folder.read(text_file(digests[i]), Code) or Code(),
        )
        write_atomically(folder.path / INDEX, page)
        similar = [[*p[:2], " ".join(p.exercises), f"{p.share:.2f}"] for p in pairs]
        header = ["student_id", "other", "exercises", "share"]
        folder.write_sheet(SIMILAR, csv_of_lines([header, *similar]))
        folder.write_sheet(CHANGES, csv_of_lines([Change._fields, *moved]))
        folder.write_sheet(GRADES, _grades(results))
        folder.write(summary.FILE, now)
        folder.finish()
        return facts

    def _notes(self) -> Iterator[str]:
        plan, total = self.plan, self.plan.course.assignment.total
        if plan.before and plan.before.max_score != total:
            yield f"The maximum has gone from {plan.before.max_score:g} to {total:g}."
        if revised := ", ".join(f"{k} {v:g}" for k, v in plan.marks.revisions.items()):
            yield f"Markers have changed the points of these rubric items: {revised}."
        untimed = [r for r in self.results.rows if r.hours_late is None and r.status != "missing"]
        if untimed and plan.course.late.percent_per_day:
            yield (
                f"For {len(untimed)} of the submissions, the time or the deadline is not known. "
                "None of those has a late penalty."
            )
        if self.unreturned:
            some = ", ".join(sorted(self.unreturned, key=id_order)[:10])
            yield (
                f"The course site cannot take back the feedback of {len(self.unreturned)}, such "
                f"as {some}: they uploaded no module, notebook or archive of their own, or may be "
                "teams. Send them their pages from feedback/."
            )


def _lasting_ids(student: Student) -> list[str]:
    """Moodle gives a person a new number in each assignment."""
    passing = re.compile(rf"([^\W\d_][^\d@]{{2,}})?{re.escape(student.participant)}")
    ids = dict.fromkeys([student.id, *student.aliases])
    return [each for each in ids if not (student.participant and passing.fullmatch(each))]


def _grades(results: ClassResults) -> bytes:
    names, total = results.columns, number(results.assignment.total)
    header = ["student_id", "name", "status", "score", "max_score", *names, "late", "note"]
    rows = [[*header, "hours_late", "penalty"]]
    for row in results.rows:
        cells = [row.id, row.name, row.status, number(row.score), total]
        cells += [number(row.scores[name]) for name in names]
        cells += ["late" * row.late, " ".join(row.notes)]
        rows.append([*cells, number(row.hours_late), number(row.penalty)])
    return csv_of_lines(rows)
