"""A run's results as a Markdown table and a chart."""

from pathlib import Path


def table(results: list[dict]) -> str:
    lines = ["| Work | Peer | Ours, s | Peer, s | Ratio | Target | Passes |", "|---|---|--:|--:|--:|--:|--:|"]
    for each in (each for each in results if "ratio" in each):
        ratio = f"{each['ratio']:.1f}×" if each["counts"] else f"void: worse by {each['excess']:.1e}"
        target = f"{each['target']}×" + (", missed" if each["ratio"] < each["target"] else "")
        cells = [_name(each, results), each["peer"], f"{each['ours']:.3g}", f"{each['theirs']:.3g}", ratio, target]
        lines.append(f"| {' | '.join(cells)} | {each['passes'] or ''} |")
    notes = [{key: value for key, value in each.items() if key != "scale"} for each in results if "ratio" not in each]
    return "\n".join([*lines, "", *map(str, notes)])


def chart(results: list[dict], path: Path) -> None:
    from matplotlib.figure import Figure

    shown = [each for each in results if each.get("counts")][::-1]
    figure = Figure(figsize=(9, 1 + 0.22 * len(shown)), layout="constrained")
    axes, rows = figure.subplots(), range(len(shown))
    colours = ["#2b6cb0" if each["ratio"] >= each["target"] else "#dd8a3c" for each in shown]
    axes.barh(rows, [each["ratio"] for each in shown], color=colours)
    axes.scatter([each["target"] for each in shown], rows, marker="|", color="black", zorder=3)
    axes.set_yticks(rows, [f"{_name(each, results)} ({each['peer']})" for each in shown], fontsize=8)
    axes.set_xscale("log")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1×", "2×", "5×", "10×", "20×", "50×"])
    axes.set_xlabel("Times faster than the peer. A tick is the target; orange misses it.")
    axes.margins(y=0.01)
    figure.savefig(path, dpi=100)


def _name(result: dict, results: list[dict]) -> str:
    is_usual = result["platform"] == results[0]["platform"]
    return result["work"] if is_usual else f"{result['work']}, on {result['platform']}"
