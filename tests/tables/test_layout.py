"""One small table, as many programs and instruments lay it out."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talweg.tables import Dialect, open_source, read_table

X = [0.5, 1.5, 2.75, 4.0, 6.25, 7.5]
Y = [12.5, -3.25, 8.0, 0.75, 41.5, 9.5]
NAMES = ["Ada", "Bo", "Cy", "Di", "Ed", "Flo"]


def rows(pattern, part=slice(None)):
    lines = [
        pattern.format(x=x, y=y, i=i, n=i + 1, name=name, site="AB"[i % 2]) + "\n"
        for i, (x, y, name) in enumerate(zip(X, Y, NAMES, strict=True))
    ]
    return "".join(lines[part])


COMMAS, SPACES, TABS = rows("{x},{y}"), rows("{x:8} {y:8}"), rows("{x}\t{y}")
TOP, BOTTOM = slice(3), slice(3, None)


def read(folder, text, names=("x", "y"), **dialect):
    (path := folder / "table.txt").write_bytes(text.encode())
    table = read_table(open_source(path, names[::-1], Dialect(**dialect)), dict.fromkeys(names))
    return np.hstack(list(table.blocks))[:-1].tolist(), table.notes


FILES = {
    "savetxt": "# x y\n" + rows("{x:.18e} {y:.18e}"),
    "savetxt, commas": "# x,y\n" + COMMAS,
    "savetxt, commas in the header alone": "# x, y\n" + SPACES,
    "savetxt, spaces in the header alone": "# x y\n" + COMMAS,
    "savetxt, tabs in the header alone": "#x\ty\n" + SPACES + "# the end\n",
    "prose in comments": "# y against x, 2 runs\n# x y\n# units: s, V\n#\n" + SPACES,
    "a label": "Model: y = b1*x + e\n  b1 = 1 2 3.5 4\n\nData:   x    y\n" + SPACES,
    "a label in a comment": "# Columns: x, y\n" + COMMAS,
    "percent signs": "% Model,plate.mph\n% Nodes,6\n% x,y\n" + COMMAS,
    "a percent sign and spaces": "% x    y\n" + SPACES,
    "fields": "#! FIELDS x y\n#! SET min 0\n" + SPACES,
    "scan": "#S 1 ascan\n#N 2\n#L x  y\n" + SPACES,
    "variables": 'TITLE = "a"\nVARIABLES = "x", "y"\nZONE I=6, F=POINT\n' + SPACES,
    "units": "x,y\ns,mV\n" + COMMAS,
    "units in brackets": "x y\n[s] [m/s]\n" + SPACES,
    "units for some": "n x y\n   s  V\n" + rows("{n} {x} {y}"),
    "units in a comment": "#x  y\n#sec  degC\n" + SPACES,
    "a logger": '"TOA5","Hill","CR1000","1234","Std.32","CPU:a.CR1","5","T"\n'
    '"TIMESTAMP","RECORD","x","y"\n"TS","RN","Volts","Deg C"\n"","","Avg","Smp"\n'
    + rows('"2024-01-0{n} 10:00:00",{i},{x},{y}'),
    "field widths": "# provisional\n#\nagency\tsite\tx\ty\tcode\n5s\t15s\t14n\t14n\t10s\n"
    + rows("GS\t0123\t{x}\t{y}\tA"),
    "settings": "".join(f"SET{i}\tQUANT\t{i}\tLevel (V)\n" for i in range(9_990))
    + "CURVE\tTABLE\t6\n\tPt\tx\ty\tOver\n\t#\ts\tV vs. Ref.\tbits\n"
    + rows("\t{i}\t{x}\t{y}\t..........."),
    "a setting named like a column": "y,25\nGain,2\nMode,y\n\nx,y\n" + COMMAS,
    "decimal commas": "Header lines : 3\n\nx\ty\t\n" + TABS.replace(".", ","),
    "decimal commas and spaces": "x y\n" + SPACES.replace(".", ","),
    "a name without cells": "***End_of_Header***\t\nx\ty\tComment\n" + TABS,
    "settings beside the names": "x,y,Start,Step,\nSequence,Volt,-1e-3,2e-6\n" + rows("{x},{y},"),
    "a section mark": "[Header]\nx,y\n[Data]\n" + COMMAS + "[End]\n",
    "row names": '"x" "y" "site"\n' + rows('"{n}" {x} {y} "Site {site}"'),
    "a drawn box": "┌─────┬─────┬─────┐\n│ x   ┆ at  ┆ y   │\n╞═════╪═════╪═════╡\n"
    + rows("│ {x} ┆ Site {site} ┆ {y} │")
    + "└─────┴─────┴─────┘\n",
    "a frame under a command": ". list at y x\n   +--------------------+\n"
    "   | at          x      y |\n" + rows("{n}. | Site {site} {x:6} {y:6} |"),
    "row names and commas": '"x","y"\n' + rows('"{n}",{x},{y}'),
    "a printed frame": "      x      y\n" + rows("{i}  {x:5}  {y:5}") + "\n[6 rows x 2 columns]\n",
    "names with spaces": "site name     x     y\n" + rows("New {site}   {x:5}  {y:6}"),
    "dates and times": "when                 x     y\n" + rows("2024-01-0{n} 10:00   {x}   {y}"),
    "runs of tabs": "x\t\ty\n" + rows("{x}\t\t{y}", TOP) + rows("{x}\t{y}", BOTTOM),
    "markdown": "## Results\n\n| x | y |\n|--:|:-:|\n" + rows("| {x} | {y} |") + "\nThat is all.\n",
    "a query": "  x  |  y\n-----+-----\n" + rows(" {x} | {y}") + "(6 rows)\n",
    "a boxed query": "+---+---+\n| x | y |\n+---+---+\n" + rows("| {x} | {y} |") + "+---+---+\n",
    "underlined": "x     y\n----- -----\n" + SPACES + "----- -----\n\n(6 rows affected)\n",
    "underlined, commas": "x,y\n-----,-----\n" + COMMAS,
    "bars in the header alone": "\\fixlen = T\n|  x |  y |\n| double | double |\n" + SPACES,
    "a simulation's log": "run 6\nPer rank memory = 3.1 | 3.1 Mbytes\n Step x y\n"
    + rows("{i} {x} {y}")
    + "Loop time of 0.5 on 1 procs\n\nPair | 0.1 | 0.2\nHistogram: 1 0 0 0\nNlocal: 4000 ave\n",
    "comments between": "x,y\n# first, cold\n"
    + rows("{x},{y}", TOP)
    + '#9,9\n  # a "lamp\n'
    + rows("{x},{y}", BOTTOM),
    "remarks": "x y\n" + rows("{x} {y}  # run {n}", TOP) + rows("{x} {y}", BOTTOM),
    "remarks and commas": "x,y\n" + rows("{x},{y} # run {n}", TOP) + rows("{x},{y}", BOTTOM),
    "a row switched off": "site,x,y\n" + rows("{site},{x},{y}") + "#B,5,400\n",
    "colours": "colour,x,y\n" + rows("#ff00a{n},{x},{y}"),
    "an error in the first cell": "a,x,y\n" + rows("#N/A,{x},{y}", TOP) + rows("1,{x},{y}", BOTTOM),
    "a column named #": "#,x,y\n" + rows("{n},{x},{y}"),
    "a column named #, spaces": "# x y\n" + rows("{n} {x} {y}"),
    "pages": "x,y\ns,V\n" + rows("{x},{y}", TOP) + "\nx,y\ns,V\n" + rows("{x},{y}", BOTTOM),
    "pages with spaces": "x y\n"
    + rows("{x} {y}", slice(1))
    + " x  y\n"
    + rows("{x} {y}", slice(1, 6)),
    "double spacing": ("x,y\n" + COMMAS).replace("\n", "\n\n"),
    "footnotes": "x,y\n" + COMMAS + "\nSource: a survey, 2024\n1. Provisional.\n",
    "padded footnotes": "Table 1,,\n,,\nname,x,y\n" + rows("{name},{x},{y}") + "Source: us,,\n",
    "closing settings": "x,y\n" + COMMAS + "\nPoints,6\nOperator,Jo\n",
    "an end mark": "x,y\n" + COMMAS + "END,END\n",
    "statistics": "name,x,y\n" + rows("{name},{x},{y}") + "Mean,3.7,11.5\nSD,2.7,15.8\nn,6,6\n",
    "a total under numbers": "x,y\n" + COMMAS + "Total,69\n",
    "a state named SD": "state,x,y\n" + rows("{name},{x},{y}").replace("Flo", "SD"),
    "an average rating": "rating,x,y\n" + rows("{site},{x},{y}").replace("B", "Average"),
    "a table above": "a,b,c\n" + "1,2,3\n" * 50 + "\nx,y\n" + COMMAS,
    "a table below": "x,y\n" + COMMAS + "\nPeaks\nno,at,height\n" + "1,2,3\n" * 50,
    "groups of columns": ",Input,Output\nname,x,y\n" + rows("{name},{x},{y}"),
    "descriptions": "x,y\nUnit,Index\nStart,1990\nSeries ID,A23\n" + COMMAS,
    "spaces before quotes": 'x, "a, b", y\n' + rows('{x}, "c, ""d""", {y}'),
    "a quote in the title": '"Disk of 5 inches\nx y\n' + SPACES,
    "a name over two lines": '"a\nb",x,y\n' + rows("1,{x},{y}"),
    "years as names": "Title\n\nx,y,2019,2020,\n" + rows("{x},{y},{i},{n},"),
    "a last cell only where it is filled": "x\ty\tComment\n"
    + rows("{x}\t{y}\tcold", slice(1))
    + rows("{x}\t{y}", slice(1, 6)),
    "a column named # and a sparse one": "#,x,y,Event\n" + rows("{n},{x},{y},")[:-1] + "Stop\n",
    "a keyword": "ITEM: BOX\n0 10\n0 10\nITEM: ATOMS id x y\n" + rows("{n} {x} {y}"),
    "a printed frame of dates": "               x     y\n" + rows("2024-01-0{n}   {x}  {y}"),
    "its own mark for comments": "! analyser\n! x y\n"
    + rows("{x} {y}", TOP)
    + "! paused\n"
    + rows("{x} {y}", BOTTOM),
    "slashes": "site,x,y\n" + rows("{site},{x},{y}") + "//B,5,400\n",
    "numbered samples": "s,x,y\n" + rows("#{n},{x},{y}", slice(2)) + rows("a,{x},{y}", slice(2, 6)),
    "extremes": "name,x,y\n" + rows("{name},{x},{y}") + "Min,0.5,-3.25\nMax,7.5,41.5\n",
    "statistics labelled last": "x,y,\n" + rows("{x},{y},") + "3.7,11.5,mean value\n2,15,sd\n",
    "a footnote of several lines": "x;y\n" + rows("{x};{y}") + '____\n"Note:\nrevised; twice"\n',
    "most rows switched off": "s,x,y\n" + "# A,5,400\n" * 9 + rows("A,{x},{y}"),
    "an open quote in a comment": '# a,"b\nx,y\n' + COMMAS,
    "a last comma in some rows": "x,y\n" + rows("{x},{y},", TOP) + rows("{x},{y}", BOTTOM),
    "a last comma in few rows": "x,y\n"
    + rows("{x},{y},,", slice(1))
    + rows("{x},{y}", slice(1, 6)),
    "a printed frame, a name with a space": "      x      y body mass\n"
    + rows("{i} {x:5} {y:6} {n:9}"),
    "a printed frame, words close by": "       x      y site\n" + rows("{n}  {x:5}  {y:5} {site}"),
    "a printed frame, wide names": "    x   y   g\n" + rows("{n}  {x:5}  {y:5} {site}"),
    "an indented header": "        x         y\n" + rows("{x} {y}"),
    "a box": "     +---+\n     |    x      y |\n     |---|\n"
    + rows("{n:3}. | {x:4} {y:6} |", TOP)
    + "     |---|\n"
    + rows("{n:3}. | {x:4} {y:6} |", BOTTOM),
    "decimal commas and a name without cells": "x\ty\tComment\n" + TABS.replace(".", ","),
    "names that start with #": "tag,x,y\n"
    + rows("#fff,{x},{y}", TOP)
    + rows("red,{x},{y}", BOTTOM),
    "a sample switched off": "s,x,y\n" + rows("S{n},{x},{y}") + "#S10,5,400\n",
    "units after a mark": "site,x,y\n#units,s,V\n" + rows("{site},{x},{y}"),
    "a last rating of average": "q,x,y\n" + rows("{name},{x},{y}").replace("Flo", "Average"),
    "two last ratings": "q,x,y\n"
    + rows("{name},{x},{y}").replace("Flo", "Average").replace("Ed", "Below average"),
    "an average that is one": "name,x,y\n" + rows("{name},{x},{y}") + "Average,3.8,11.5\n",
    "a median": "name,x,y\n" + rows("{name},{x},{y}") + "Median,3.375,8.75\n",
    "bars and many rows of types": "|  x |  y |\n| real | real |\n| s | mV |\n| a | b |\n" + SPACES,
    "roles under types": "x\ty\tsite\nc\tc\td\n\tclass\tmeta\n" + rows("{x}\t{y}\t{site}"),
    "values and errors": "x,y,dy\nset,value,error\n" + rows("{x},{y},0.1"),
    "blank cells": "   a       x       b       y\n           s               V\n"
    + rows("{n:4}{x:8}        {y:8}", TOP)
    + rows("    {x:8}{n:8}{y:8}", BOTTOM),
    "blank cells and names with spaces": "site name       a       x       y\n"
    + rows("New {name:5}        {x:8}{y:8}", slice(2))
    + rows("{name:9}{n:8}{x:8}{y:8}", slice(2, 6)),
    "a wider table below": "x | y | n\n"
    + rows("{x} | {y} | {n}")
    + "\na|b|c|d|e\n"
    + "1|2|3|4|5\n" * 9,
    "arrows": "at -> x,y\n" + rows("12:00:0{n}.123 -> {x},{y}"),
    "arrows as a category": "way x y\n" + rows("-> {x} {y}", TOP) + rows("<- {x} {y}", BOTTOM),
    "pages with a title": ("run ----signal----\nn x y\n" + rows("{n} {x} {y}", TOP))
    + ("run ----signal----\nn x y\n" + rows("{n} {x} {y}", BOTTOM)),
    "closing settings in sections": "x\ty\n" + TABS + "\n[Device]\nModel\tV-7\nSlit\t2 nm\n",
    "one unit for all": "x,y\nV,V\n" + COMMAS,
    "fortran": " x y\n" + rows("{x:.4E} {y:.4E}").replace("E", "D"),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("name", FILES)
def test_the_table_is_found(tmp_path, name, ending):
    assert read(tmp_path, FILES[name].replace("\n", ending))[0] == [X, Y]


HEADLESS = {
    "commas": COMMAS,
    "spaces": SPACES,
    "semicolons": rows("{x};{y}").replace(".", ","),
    "spaces and decimal commas": SPACES.replace(".", ","),
    "tabs and decimal commas": TABS.replace(".", ","),
    "single spaces and decimal commas": rows("{x} {y}").replace(".", ","),
    "words": rows("{x},{y},{site}"),
    "marks": "Integration: 100\nPixels: 6\n>>>>>Begin Data<<<<<\n" + TABS + ">>>>>End Data<<<<<\n",
    "plot commands": '# made by md\n@ title "RMSD"\n@ s0 legend "a"\n' + SPACES + "&\n",
    "attributes": "@relation r\n@attribute a numeric\n@attribute b numeric\n@data\n" + COMMAS,
    "a count": "6\n" + SPACES,
    "many settings": "".join(f"Setting{i},{i}\n" for i in range(300)) + COMMAS,
    "a padded title": "Run 4,\n" + COMMAS,
    "double spacing": COMMAS.replace("\n", "\n\n"),
    "a comment between": rows("{x},{y}", TOP) + "# paused\n" + rows("{x},{y}", BOTTOM),
    "empty rows around": "\n\n" + COMMAS + "\n,\n",
    "a header that is not used": "time (s),signal (V)\n" + COMMAS,
}


@pytest.mark.parametrize("name", HEADLESS)
def test_columns_without_names_are_numbered(tmp_path, name):
    assert read(tmp_path, HEADLESS[name], ("c1", "c2"))[0] == [X, Y]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("t (s) U (mV)\n" + SPACES, ("t (s)", "U (mV)")),
        ("# wave length  raw counts\n" + SPACES, ("wave length", "raw counts")),
        ("Date Time\tU\n" + TABS, ("Date Time", "U")),
        ("% fat,y\n" + COMMAS, ("% fat", "y")),
        ("# of items,y\n" + COMMAS, ("# of items", "y")),
        ("Time: s,y\n" + COMMAS, ("Time: s", "y")),
        ("t,V\ns,V\n" + COMMAS, ("t", "V")),
        ("x-axis,1,2\nsecond,Volt,Volt\n" + rows("{x},{y},0.1"), ("x-axis", "1")),
        ("dose,450\n" + COMMAS, ("dose", "450")),
        ("0,1\n" + COMMAS, ("0", "1")),
        ("400,402,404\n" + rows("{x},{y},{x}"), ("400", "402")),
        ("name,2019,2020\n" + rows("{name},{x},{y}"), ("2019", "2020")),
        ("class,400.5,402.1\n" + rows("{name},{x},{y}"), ("400.5", "402.1", "class")),
        ("name,10 mg,5 mg\n" + rows("{name},{x},{y}"), ("10 mg", "5 mg")),
        ("name,1/22/20,1/23/20\n" + rows("{name},{x},{y}"), ("1/22/20", "1/23/20")),
    ],
)
def test_names_of_every_form(tmp_path, text, names):
    assert read(tmp_path, text, names)[0][:2] == [X, Y]


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        (COMMAS, "0.5 12.5", "no header that names '0.5'.* c1 to c2"),
        ("1,2,3\n2,4,5\n3,6,9\n", "1 2", "no header"),
        (rows("{site},{x},{y}"), "0.5 A", "no header"),
        (rows("{name},{x},{y}"), "0.5 12.5", "no header"),
        ("Run 5\n\ntime,signal\ns,V\n" + COMMAS, "x y", "Its columns are 'time', 'signal'"),
        ("# time signal\n" + SPACES, "x y", "Its columns are 'time', 'signal'"),
        ("x,y\n" + rows("{n},{y}").replace(".", ",") * 2, "x y", "row 2 has 3 cells"),
        ("x,y\n" + rows("{n},{y}").replace(".", ","), "x y", "row 2 has 3 cells"),
        ("x y\n" + rows("2024-01-0{n} 10:00 {y}"), "x y", "row 2 has 3 cells"),
        ("x y z\n" + SPACES, "x y", "row 2 has 2 cells where the header, row 1, has 3"),
        ("x y\n" + SPACES + "8\n" + SPACES, "x y", "row 8 has 1 cells.*NA in an empty cell"),
        ("x,y\n" + COMMAS + "lamp changed\n" + COMMAS * 2, "x y", "row 8 .*'#' if it is a remark"),
        ("x,y\n" + COMMAS + "\nResults\n" + COMMAS, "x y", "row 9 seems to start another table"),
        ("Fit y on x\ny x z\n" + rows("7 {y} {x} 5"), "x y", "row 2 names the columns, but has 3"),
        (",x,y\n" + rows("{n},{x},{y}"), "c1 y", "are 'x', 'y'. Names and places do not mix"),
        ("x,y,y\n" + rows("{x},{y},1"), "x y", "both named 'y'.* by their places"),
        ("a.b,y\n" + COMMAS, "y log(a.b)", "write `a.b` with its backticks"),
        ("x,y\n" + COMMAS + "\na,b\n" + COMMAS * 2, "x y", "row 9.*another table"),
        ("x,y\n" + COMMAS + "Step 2,R=2K\n" + COMMAS, "x y", "row 8.*another table.*remark"),
        (SPACES + "\n\n# warm\n" + SPACES, "c1 c2", "row 7 is empty, so another table"),
        (COMMAS + "  \n" + COMMAS, "c1 c2", "row 7 is empty"),
        (COMMAS * 2_000 + ",\n" + COMMAS, "c1 c2", "row 12001 is empty"),
        (COMMAS + "\nPeaks\n" + rows("{x},{y},{n}"), "c1 c2", "at row 9 and at row 1"),
        (COMMAS + "\n" + rows("{name},{x},{y}"), "c1 c2", "at row 1 and at row 8"),
        ("2024,,\n" + rows("{x},{y},{n}"), "c1 c2", "row 1 may be a title"),
        ("y,\n" + COMMAS, "y", "no header that names 'y'"),
        ("x y,\n" + COMMAS, "x y", "call the columns c1"),
        ("y,\nx,signal\n" + COMMAS, "y", "Its columns are 'x', 'signal'"),
        (COMMAS + "7\n" + COMMAS * 2, "c1 c2", "row 7 has 1 cells"),
        ("1,oops\n" + COMMAS, "c1 c2", "row 1, column 'c2'"),
        ("x,y\nten,2\n" + COMMAS, "x y", "row 2, column 'x'"),
        ("x,y\n1,<0.1\n" + COMMAS, "x y", "row 2, column 'y'"),
        ("site,y\nA,lost\n" + rows("{site},{y}"), "site y", "row 2, column 'y'"),
        ("x,y\n" + COMMAS + "8,lost\n", "x y", "row 8, column 'y'"),
        ("x,y\n" + COMMAS + "eight,3\n", "x y", "row 8, column 'x'"),
        ("x,y\n" + COMMAS + "\n8,3,4\n", "x y", "row 9 has 3 cells"),
        ("s,x,y\n" + rows("{site},{x},{y}") + "A,1\n", "x y", "row 8 has 2 cells"),
        ("s,x,y\n" + rows("{site},{x},{y}") + '"A,1,2\nB,2,3\n', "x y", "row 8 opens a quote"),
        ("s,x,y\n" + rows("{name},{x},{y}") + "Mean,1,2\nSkew,1,1\n", "x y", "row 8 .*totals row"),
        ("s,y\n" + (rows("{site},{y}") + "Subtotal,69\n") * 2, "y", "row 8 .*totals row"),
        ("x,y\n" + COMMAS + "restart\n" + rows("{x},{y},1"), "x y", "row 8 has 1 cells"),
        ("x,y\n" + COMMAS + "y,x\n" + COMMAS, "x y", "row 8.*another table"),
        ("# 1 n count\n# 2 x length\n# 3 y height\n" + rows("{n} {x} {y}"), "y", "c1"),
        ("ans =\n\n  1.0e+03 *\n\n" + SPACES, "c1 c2", "row 3 is a factor"),
        ("  1.0e-03 *\n" + rows("{x} {y} {n}"), "c1 c2", "row 1 is a factor"),
        ("Gain,2\nPower,25\n" + COMMAS, "Power", "no column 'Power'.*call them c1"),
        ("Power,25\n" + COMMAS, "y", "c1"),
        ("Power,25\n" + COMMAS, "Power", "row 1 may be a setting.*'25' by name"),
        ("x,y\nERR,ERR\n" + COMMAS, "x y", "row 2 may be units or a failed reading.*--missing"),
        ("x,y\n<LOD,<LOD\n" + COMMAS, "x y", "row 2, column 'x'"),
        ("s,x,y\nAl,low,n.d.\n" + rows("{name},{x},{y}"), "x y", "row 2, column 'x'"),
        ("s,x,y\nS0,spilt,spilt\n" + rows("S{n},{x},{y}"), "x y", "row 2, column 'x'"),
        ("x y z\n" + rows("{x:8}{y:8}{n:8}") + "     8.5     9.", "x y", "row 8 has 2 cells"),
        ("x y z\n" + rows("{n} {n} {n}") + "7 7\n", "x y", "row 8 has 2 cells"),
        ("s x y\n" + rows("{name:4}{x:8}{y:8}") + "Gil      8.5     9.5 new\n", "x y", "row 8"),
        ("s,x,y\n" + rows("{site},{x},{y}") + "mean,1,2\n", "x y", "row 8 .*--categorical"),
        ("x,1,2,3,4\ny,3,5,7,9\n", "y", "Transpose"),
        ("x,y\n" + COMMAS + '# a,"b\n' + COMMAS, "x y", "row 8.*opens a quote"),
        ("# type: matrix\n" * 2 + SPACES, "x y", "If row 2 is no header, call them c1"),
        ('[{"x": 1, "y": 2},\n {"x": 2, "y": 3}]', "x y", "JSON"),
        ("gain,2\n" * 11_000 + "x,y\n" + COMMAS, "x y", "first 10,000 rows"),
    ],
    ids=lambda value: value[:24],
)
def test_a_refusal_has_the_true_cause(tmp_path, text, names, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text, names.split())


@pytest.mark.parametrize(("first", "gaps"), [("Run 4,,", []), ("A,,", [np.nan])])
def test_a_padded_title_is_no_row_unless_it_is_a_category(tmp_path, first, gaps):
    values, _ = read(tmp_path, f"{first}\n" + rows("{site},{x},{y}"), ("c2", "c3"))
    np.testing.assert_array_equal(values, [gaps + X, gaps + Y])


def test_one_named_column_may_have_remarks_beside_it(tmp_path):
    assert read(tmp_path, "x,\n" + rows("{x},{name}"), ["x"])[0] == [X]


def test_a_few_rows_of_numbers_do_not_rival_a_long_table(tmp_path):
    text = "0 10 1\n" * 3 + SPACES * 10
    assert read(tmp_path, text, ("c1", "c2"))[0] == [X * 10, Y * 10]


def test_a_first_row_of_missing_cells_is_data(tmp_path):
    values, notes = read(tmp_path, "x,y\nERR,ERR\n" + COMMAS, missing=("ERR",))
    np.testing.assert_array_equal(values, [[np.nan, *X], [np.nan, *Y]])
    assert notes == []


@pytest.mark.parametrize("cells", ["{x},{y}", "{x}, {y}", "{x} {y}", "{x}\t{y}", "{x};{y}"])
def test_an_arrow_parts_cells_beside_the_delimiter(tmp_path, cells):
    assert read(tmp_path, rows("12:00:0{n}.123 -> " + cells), ("c2", "c3"))[0] == [X, Y]


def test_whatever_is_left_out_is_in_a_note(tmp_path):
    text = "Run 5\nx,y\ns,V\n" + COMMAS + "#8,1\n# cold\n" + COMMAS + "\nMean,4\nSource: us\n"
    assert read(tmp_path, text)[1] == [
        "The header is row 2; the rows above it are left out.",
        "Left out under the header, as units or the like: row 3 ('s, V').",
        "2 comment row(s) are left out, from row 10.",
        "Left out after the table: rows 19 to 20 ('Mean, 4').",
    ]
    assert read(tmp_path, "x,y\n" + COMMAS)[1] == []


@pytest.mark.usefixtures("small_blocks")
def test_rows_are_sifted_in_every_block(tmp_path):
    text = "x,y\n" + (COMMAS + "#1,2\n\nx,y\n# a\n") * 100 + "\n" + "The end, at last.\n" * 20
    assert read(tmp_path, text)[0] == [X * 100, Y * 100]


def test_a_name_that_starts_with_a_mark_is_in_a_note(tmp_path):
    (note,) = read(tmp_path, FILES["names that start with #"])[1]
    assert note.startswith("Row 2 is data, with the name '#fff'")


def test_a_category_that_first_shows_at_the_end_is_data(tmp_path):
    text = "rating,x,y\n" + rows("Good,{x},{y}") * 50 + rows("Average,{x},{y}")
    assert read(tmp_path, text)[0] == [X * 51, Y * 51]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 1000), st.sampled_from("<>"), st.sampled_from([20, 300]), st.booleans())
def test_blank_cells_keep_their_places(tmp_path_factory, seed, side, count, late):
    random = np.random.default_rng(seed)
    values = random.normal(0, 100, (count, 4)).round(2)
    for row in range(count - 5 if late else 0, count):
        values[row, random.choice(4, random.integers(3), replace=False)] = np.nan
    lines = ["".join(f"{cell:{side}9}" for cell in row) for row in ["abcd", *values]]
    text = "".join(line.replace("nan", "   ").rstrip() + "\n" for line in lines)
    np.testing.assert_array_equal(read(tmp_path_factory.getbasetemp(), text, "abcd")[0], values.T)


PROSE = st.lists(
    st.sampled_from(
        ["", "Run 12", "y is the signal", "Gain: 2.5", "a;b;c", "Date,2024-01-31", "# x", "-----"]
    ),
    max_size=5,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    PROSE,
    PROSE,
    st.sampled_from([",", ";", "\t", "|", " ", "   ", ", "]),
    st.sampled_from(["", "#", "# "]),
    st.booleans(),
    st.booleans(),
)
def test_no_surroundings_change_the_values(
    tmp_path_factory, above, below, separator, mark, units, sites
):
    table = [mark + "x,y" + ",site" * sites, *["s,mV" + ",-" * sites] * units]
    table += rows("{x},{y}" + ",{site}" * sites).splitlines()
    lines = [*above, *(line.replace(",", separator) for line in table), "", *below]
    assert read(tmp_path_factory.getbasetemp(), "\n".join(lines))[0] == [X, Y]


CELLS = [
    ["1", "2.5", "-30", ""],
    ["x", "y", "n", "NA"],
    ["New York", "Paris, TX", "Rio"],
    ["2024-01-13 10:00", "2024-02-01 11:30"],
    ["A1", "B2", "C3", "D4", "12"],
]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.sampled_from(CELLS), min_size=1, max_size=4, unique_by=tuple),
    st.permutations(["x", "y", "Body mass", "10 mg", "%", "None"]),
    st.sampled_from(",;\t"),
    st.integers(0, 1000),
    st.sampled_from([1, 30, 250]),
)
def test_a_plain_table_loses_no_row(tmp_path_factory, columns, names, delimiter, seed, count):
    random, names = np.random.default_rng(seed), ["id", *names[: len(columns)]]
    cells = [[f"r{n}", *(random.choice(column) for column in columns)] for n in range(count)]
    with (path := tmp_path_factory.getbasetemp() / "plain.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([names, *cells])
    source = open_source(path, names[-1:], Dialect())
    table = read_table(source, dict.fromkeys(names, "category"))
    assert (source.names, table.rows, table.notes) == (names, count, [])
