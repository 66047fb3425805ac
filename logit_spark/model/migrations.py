"""Each step rewrites the JSON of one format version as the next, so that the model scores exactly as it did."""

from logit_spark.column_type import UNKNOWN_ZONE
from logit_spark.data.levels import composed
from logit_spark.terms.term import Json


def _from_1(content: Json) -> None:
    """Version 1 spelt a decimal level as the nearest double, and kept the Unicode form of a label's values.

    Its categories list no other spellings, so each of their levels still matches only itself.
    """
    label = content["label"]
    factors = [factor for group in content["design"]["groups"] for factor in group["factors"]]
    for each in (label, *factors):
        each["input"]["rounds_decimals"] = each["input"]["kind"] == "category"
    label["classes"] = {composed(key): number for key, number in label["classes"].items()}


def _from_2(content: Json) -> None:
    """Version 2 held each expression as Spark SQL, which Spark goes on running, and did not record time zones."""
    reading = content.pop("reading")
    names = reading.get("columns", [])
    kinds = {(name,): kind for name, kind in zip(names, reading.get("types", []), strict=True)}

    def new_input(old: Json) -> Json:
        path = tuple(old["path"])
        by_use = "timestamp" if old["part"] else "other" if old["kind"] == "category" else old["kind"]
        if path and kinds.get(path, "other") == "other":  # It kept no type for vectors and the fields of structs.
            kinds[path] = by_use
        return {
            **{key: old[key] for key in ("name", "part", "buckets", "open_width")},
            "use": old["kind"],
            "value": {"column": path} if path else {"sql": old["sql"], "kind": by_use},
            "trims": False,
            "rounds_decimals": old.get("rounds_decimals", False),
        }

    def new_factor(learnt: Json, term_name: str) -> Json:
        kind, source = learnt.pop("type"), new_input(learnt.pop("input"))
        name = learnt.pop("name", term_name if kind == "missing" else source["name"])
        if kind == "category":
            learnt["spellings"] = {text: composed(text) for text in learnt.get("spellings", [])}
        if kind == "spline":
            learnt["is_natural"] = False
        return {"kind": kind, "name": name, "input": source, "learnt": learnt}

    content["terms"] = [
        {"name": group["name"], "factors": [new_factor(factor, group["name"]) for factor in group["factors"]]}
        for group in content.pop("design")["groups"]
    ]
    content["label"]["input"] = new_input(content["label"]["input"])
    for role in ("weight", "offset"):
        content[role] = content[role] and new_input(content[role])
    content["schema"] = {
        "names": names,
        "label": reading.get("label"),
        "is_text_file": "styles" in reading,
        "styles": reading.get("styles", reading.get("text_styles", [])),
        "null_values": reading.get("null_values"),
        "types": [
            {
                "path": path,
                "kind": kind,
                "zone": UNKNOWN_ZONE if kind in ("date", "timestamp") else None,
                "decimal": None,
                "is_padded": False,
            }
            for path, kind in kinds.items()
        ],
    }


MIGRATIONS = {1: _from_1, 2: _from_2}
"""By the version that each reads."""
