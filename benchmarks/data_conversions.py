"""How a data set is made from the files that its source publishes. Each takes their bytes and gives bytes."""

import lzma
from io import BytesIO
from pathlib import PurePosixPath
from zipfile import ZipFile

import numpy as np
import pandas as pd

SAMPLED_ROWS = 40_000


def unchanged(content: bytes) -> bytes:
    return content


def from_xz(archive: bytes) -> bytes:
    return lzma.decompress(archive)


def bank(archive: bytes) -> bytes:
    return _member(archive, "bank-additional-full.csv")


def commits_in_order(content: bytes) -> bytes:
    commits = pd.read_csv(BytesIO(content), parse_dates=["commitdate"], date_format="%Y/%m/%d %H:%M")
    return _csv(commits.sort_values("commitdate", kind="stable"))


def hotel(archive: bytes) -> bytes:
    """A random sample in order of arrival, without what is known only after the stay."""
    bookings = pd.read_csv(BytesIO(_member(archive, "hotel_bookings.csv")))
    date_parts = ["arrival_date_year", "arrival_date_month", "arrival_date_day_of_month"]
    dates = bookings[date_parts].astype(str).agg(" ".join, axis=1)
    bookings.insert(0, "arrival", pd.to_datetime(dates, format="%Y %B %d"))
    known_later = ["assigned_room_type", "reservation_status", "reservation_status_date"]
    bookings = bookings.drop(
        columns=[*date_parts, *known_later, "arrival_date_week_number", "agent", "company"]
    )
    return _csv(bookings.sample(SAMPLED_ROWS, random_state=0).sort_values("arrival", kind="stable"))


def metro(content: bytes) -> bytes:
    """One row for each hour, with its hour of the day and its weekday."""
    traffic = pd.read_csv(BytesIO(content), parse_dates=["date_time"], keep_default_na=False)
    times = traffic["date_time"].dt
    # The source names a holiday only in its first hour.
    is_holiday = (traffic["holiday"] != "None").groupby(times.date).transform("any")
    traffic = traffic.assign(holiday=is_holiday.astype(int), hour=times.hour, weekday=times.day_of_week)
    return _csv(traffic.drop_duplicates("date_time").drop(columns="weather_description"))


def census(first_year: bytes, later_years: bytes, later_labels: bytes) -> bytes:
    """A random sample in file order, without the source's own predictions."""
    first, later, labels = (
        pd.read_parquet(BytesIO(each)) for each in (first_year, later_years, later_labels)
    )
    people = pd.concat([first, later.merge(labels, on="id")])
    chosen = np.random.default_rng(0).choice(len(people), SAMPLED_ROWS, replace=False)
    return _csv(people.iloc[np.sort(chosen)].drop(columns=["prediction", "predicted_probability"]))


def upworthy(impressions: bytes, clicks: bytes) -> bytes:
    """One row for each arm, from two matrices of tests by arms that are padded with zeros."""
    matrices = {"impressions": impressions, "clicks": clicks}
    counts = {name: pd.read_csv(BytesIO(each), index_col=0).stack() for name, each in matrices.items()}
    arms = pd.DataFrame(counts).astype(int).rename_axis(["test_id", "arm"]).reset_index()
    return _csv(arms[arms["impressions"] > 0])


def _member(archive: bytes, name: str) -> bytes:
    with ZipFile(BytesIO(archive)) as files:
        by_name = {PurePosixPath(path).name: path for path in files.namelist()}
        return files.read(by_name[name])


def _csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()
