"""Each conversion, on a few made-up rows in the layout of its source."""

from io import BytesIO
from zipfile import ZipFile

import pandas as pd

import data_conversions as convert


def zipped(files):
    archive = BytesIO()
    with ZipFile(archive, "w") as members:
        for name, content in files.items():
            members.writestr(name, content)
    return archive.getvalue()


def test_bank_takes_the_full_table_from_its_folder():
    files = {"bank/bank-additional-full.csv": "all", "bank/bank-additional.csv": "a tenth"}
    assert convert.bank(zipped(files)) == b"all"


def test_commits_are_sorted_by_time_and_not_as_text():
    source = b"id,commitdate\r\n1,2001/10/8 2:43\r\n2,2001/6/8 8:47\r\n"
    assert (
        convert.commits_in_order(source) == b"id,commitdate\n2,2001-06-08 08:47:00\n1,2001-10-08 02:43:00\n"
    )


def test_hotel_joins_the_date_and_drops_what_comes_after_the_stay(monkeypatch):
    monkeypatch.setattr(convert, "SAMPLED_ROWS", 2)
    source = (
        "hotel,arrival_date_year,arrival_date_month,arrival_date_week_number,arrival_date_day_of_month,"
        "country,assigned_room_type,agent,company,reservation_status,reservation_status_date\n"
        "City,2015,August,32,3,NULL,A,NULL,NULL,Canceled,2015-07-20\n"
        "Resort,2015,July,27,1,PRT,C,9,NULL,Check-Out,2015-07-02\n"
    )
    expected = b"arrival,hotel,country\n2015-07-01,Resort,PRT\n2015-08-03,City,\n"
    assert convert.hotel(zipped({"hotel_bookings.csv": source})) == expected


def test_metro_keeps_each_hour_once_and_marks_the_whole_holiday():
    source = (
        b"holiday,weather_main,weather_description,date_time\n"
        b"None,Rain,light,2012-10-07 23:00:00\n"
        b"None,Mist,thin,2012-10-07 23:00:00\n"
        b"Columbus Day,Clear,clear,2012-10-08 00:00:00\n"
        b"None,Clear,clear,2012-10-08 01:00:00\n"
    )
    assert convert.metro(source).decode().splitlines() == [
        "holiday,weather_main,date_time,hour,weekday",
        "0,Rain,2012-10-07 23:00:00,23,6",
        "1,Clear,2012-10-08 00:00:00,0,0",
        "1,Clear,2012-10-08 01:00:00,1,0",
    ]


def test_census_joins_the_later_labels_by_id(monkeypatch):
    monkeypatch.setattr(convert, "SAMPLED_ROWS", 3)
    predictions = {"prediction": 1, "predicted_probability": 0.9}
    first = pd.DataFrame({"id": [0], "employed": [1], "year": 2015, **predictions})
    later = pd.DataFrame({"id": [1, 2], "year": 2016, **predictions})
    labels = pd.DataFrame({"id": [2, 1], "employed": [1, 0]})
    converted = convert.census(first.to_parquet(), later.to_parquet(), labels.to_parquet())
    assert converted == b"id,employed,year\n0,1,2015\n1,0,2016\n2,1,2016\n"


def test_upworthy_drops_the_padding_and_keeps_an_arm_without_clicks():
    converted = convert.upworthy(b",0,1,2\nt,90.0,80.0,0.0\n", b",0,1,2\nt,4.0,0.0,0.0\n")
    assert converted == b"test_id,arm,impressions,clicks\nt,0,90,4\nt,1,80,0\n"
