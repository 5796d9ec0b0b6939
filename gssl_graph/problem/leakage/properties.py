"""Masking of one property.

A masked node gets the value of a random target, its donor, since an empty row on exactly the known
frauds would leak as much as their value did. Only a text or a set of tags can lose single terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.feature_extraction.features import FeatureBlock
from gssl_graph.problem.evidence import Mask, PropertyEvidence
from gssl_graph.problem.leakage.comparison import (
    NEARLY_ALL,
    STRICT_SIGNIFICANCE_LEVEL,
    STRONG_CORRELATION,
    Comparison,
)
from gssl_graph.problem.leakage.concept_shift import detect_concept_shift, is_confirmed_by_edges
from gssl_graph.problem.leakage.descriptions import format_examples
from gssl_graph.problem.leakage.ranges import find_lacking_ranges
lazy from gssl_graph.feature_extraction.term_removal import remove_terms

_COLLECTION_TYPES = "text", "tags", "counts"
_HASHED_COLUMN_COUNT = 8
_SAMPLE_COUNT = 500
_MIN_FILL_RATIO = 5
_MIN_TERM_RECALL = 0.4


@dataclass(frozen=True)
class PropertyMask:
    original_blocks: Sequence[FeatureBlock]
    masked_blocks: Sequence[FeatureBlock]
    """One per original block; empty if the whole property is masked."""
    leaks: Sequence[str]

    def get_replacement(self, block: FeatureBlock) -> list[FeatureBlock]:
        """The masked form of `block`, unless no node has a value in it."""
        pairs = zip(self.original_blocks, self.masked_blocks, strict=False)
        return [new for old, new in pairs if old is block and new.has_value.any()]


def mask_property(evidence: PropertyEvidence, comparison: Comparison) -> PropertyMask | None:
    """The property without what the targets lack; None if they lack nothing."""
    if not comparison.target_count:
        return None
    has_value = evidence.has_value & ~_find_fill_value(evidence, comparison)
    if _lacks_property(evidence, comparison, has_value) or any(
        detect_concept_shift(values, has_value & ~np.isnan(values), comparison)
        for values in _list_scalars(evidence)
    ):
        return _mask_whole_property(evidence, comparison, has_value)
    masked, recipients, leaks = _mask_values(evidence, comparison)
    if leaks:
        labeled_count = comparison.count_holders(has_value)[0]
        remaining_count = comparison.count_holders(has_value & ~recipients)[0]
        is_donor = comparison.is_target & ~recipients
        if remaining_count <= (1 - NEARLY_ALL) * labeled_count or not is_donor.any():
            return _mask_whole_property(evidence, comparison, has_value)
        masked = _copy_from_donors(masked, comparison, recipients, is_donor)
    masked, column_leaks = _mask_vector_columns(masked, comparison)
    leaks += column_leaks
    masked = _match_term_prevalence(masked, comparison)
    if masked is not evidence:
        has_value = masked.has_value & ~_find_fill_value(masked, comparison)
    masked = _match_prevalence(masked, comparison, has_value)
    return None if masked is evidence else PropertyMask(evidence.blocks, masked.blocks, leaks)


def _mask_whole_property(
    evidence: PropertyEvidence, comparison: Comparison, has_value: Mask
) -> PropertyMask | None:
    """None for a number that has only drifted: most targets have it, and it predicts them too."""
    if has_value[comparison.is_target].mean() > 0.5 and any(
        is_confirmed_by_edges(values, comparison) for values in _list_scalars(evidence)
    ):
        return None
    return PropertyMask(evidence.blocks, (), [evidence.description])


def _list_scalars(evidence: PropertyEvidence) -> list[NDArray[np.float64]]:
    matrices = (block.numeric_values for block in evidence.blocks if block.is_scalar)
    return [matrix[:, 0] for matrix in matrices if matrix is not None]


def _find_fill_value(evidence: PropertyEvidence, comparison: Comparison) -> Mask:
    """The holders of a constant, such as 0 or "unknown", that stands for a missing value.

    It is the targets' most common value, if most of them have it, or far fewer labeled nodes.
    """
    keys = sum(map(_hash_rows, evidence.blocks), np.zeros(len(comparison.is_target)))
    distinct_keys, counts = np.unique(
        keys[comparison.is_target & evidence.has_value], return_counts=True
    )
    if not len(counts) or counts.max() < 2:
        return np.zeros(len(keys), bool)
    holders = np.isin(keys, distinct_keys[counts == counts.max()]) & evidence.has_value
    labeled_fraction = holders[comparison.labels.nodes].mean()
    is_unique_mode = np.count_nonzero(counts == counts.max()) == 1
    target_fraction = counts.max() / comparison.target_count
    return np.asarray(
        holders
        & (is_unique_mode and target_fraction > min(0.5, _MIN_FILL_RATIO * labeled_fraction))
    )


def _hash_rows(block: FeatureBlock) -> NDArray[np.float64]:
    """A fixed random projection of each row of `block`."""
    coefficients = np.random.default_rng(0).integers(2**20, 2**30, block.column_count).astype(float)
    if block.numeric_values is None:
        return np.asarray(block.counts @ coefficients)
    values = np.arcsinh(block.numeric_values[:, :_HASHED_COLUMN_COUNT])
    return np.asarray(np.nansum(values * coefficients[:_HASHED_COLUMN_COUNT], axis=1))


def _lacks_property(evidence: PropertyEvidence, comparison: Comparison, has_value: Mask) -> bool:
    """Whether almost no target has a value, or one that a labeled node shares."""
    if not comparison.has_few_targets and comparison.is_lacking(
        evidence, has_value, STRICT_SIGNIFICANCE_LEVEL
    ):
        return True
    is_shared = evidence.count_values(comparison.labels.nodes) > 1
    is_covered = has_value & evidence.find_holders(is_shared)
    is_lacking = comparison.is_lacking(evidence, has_value) or comparison.is_lacking(
        evidence, is_covered
    )
    return is_lacking and _predicts_class(evidence, comparison, has_value)


def _predicts_class(
    evidence: PropertyEvidence, comparison: Comparison, has_value: Mask, min_correlation: float = 0
) -> bool:
    """A dense vector has no values to vote with, so it is taken to predict the class."""
    if any(block.numeric_values is not None and not block.is_scalar for block in evidence.blocks):
        return not comparison.has_few_targets
    rows = evidence.select_rows(comparison.labels.nodes)
    return comparison.predicts_by_input(rows, has_value, min_correlation)


def _mask_values(
    evidence: PropertyEvidence, comparison: Comparison
) -> tuple[PropertyEvidence, Mask, list[str]]:
    """`evidence` without the terms that the targets lack, the nodes to replace, and the leaks."""
    masked, recipients, leaks = evidence, np.zeros_like(evidence.has_value), []
    is_lacking = _find_lacking_terms(evidence, comparison)
    if is_lacking.any():
        leaks.append(_describe_terms(evidence, is_lacking))
        recipients = evidence.find_holders(is_lacking)
        if _is_collection(evidence):
            masked = _remove_terms(evidence, is_lacking, np.ones_like(recipients))
            # Nodes that were empty before the leak stay so, as often as the targets are.
            is_emptied = recipients & ~masked.has_value
            is_substitution = is_emptied.sum() >= NEARLY_ALL * recipients.sum()
            recipients = is_emptied & (
                is_substitution or masked.has_value[comparison.is_target].all()
            )
    is_missing = ~evidence.has_value
    if comparison.is_lacking(evidence, is_missing) and comparison.predicts_class(
        comparison.stack_holders([is_missing])
    ):
        leaks.append(f"the absence of {evidence.description}")
        recipients = recipients | is_missing & (comparison.is_labeled | comparison.is_target)
    for values in _list_scalars(evidence):
        ranges = find_lacking_ranges(values, evidence, comparison)
        if not ranges:
            continue
        holders = np.any(ranges, axis=0)
        bins = (
            evidence.select_rows(comparison.labels.nodes) * holders[comparison.labels.nodes, None]
        )
        if comparison.predicts_class(comparison.stack_holders(ranges)) or (
            comparison.predicts_class(sparse.csr_array(bins))
        ):
            leaks.append(f"a range of {evidence.description}")
            recipients = recipients | holders
    return masked, recipients, leaks


def _find_lacking_terms(evidence: PropertyEvidence, comparison: Comparison) -> Mask:
    """The mask of the columns of `evidence.matrix` that the targets lack and that leak."""
    term_count = sum(block.column_count for block in evidence.term_blocks)
    is_term = np.arange(evidence.matrix.shape[1]) < term_count
    if not term_count:
        return is_term
    target_counts = comparison.is_target.astype(np.float32) @ evidence.matrix
    return comparison.find_leaking_values(evidence, target_counts, is_term, _MIN_TERM_RECALL)


def _mask_vector_columns(
    evidence: PropertyEvidence, comparison: Comparison
) -> tuple[PropertyEvidence, list[str]]:
    """Make each leaking column of a dense vector constant, as it is on nearly all targets."""
    blocks, names = list(evidence.blocks), []
    for index, block in enumerate(blocks):
        if (values := block.numeric_values) is None or block.is_scalar:
            continue
        targets = np.flatnonzero(comparison.is_target)
        sample = np.nan_to_num(values[targets[:: 1 + len(targets) // _SAMPLE_COUNT]])
        fill_values = np.median(sample, axis=0)
        # The sample only skips columns. Each decision counts all nodes, so it ignores their order.
        for column in np.flatnonzero((sample == fill_values).mean(axis=0) > 0.5).tolist():
            holders = np.nan_to_num(values[:, column]) != fill_values[column]
            scalar = replace(block, numeric_values=values[:, [column]])
            if comparison.is_lacking(evidence, holders) and _predicts_class(
                replace(evidence, blocks=(scalar,)), comparison, holders
            ):
                values = values.copy() if values is block.numeric_values else values
                values[:, column] = np.where(block.has_value, fill_values[column], np.nan)
                blocks[index] = replace(block, numeric_values=values)
                names.append(str(column))
    if not names:
        return evidence, []
    leak = f"{format_examples('column', names)} of {evidence.description}"
    return replace(evidence, blocks=tuple(blocks)), [leak]


def _match_term_prevalence(evidence: PropertyEvidence, comparison: Comparison) -> PropertyEvidence:
    """Remove the terms that name the class from some labeled nodes, if fewer targets have one."""
    if not _is_collection(evidence):
        return evidence
    rows = evidence.select_rows(comparison.labels.nodes)
    is_marker = comparison.find_class_markers(rows, NEARLY_ALL)
    if not is_marker.any():
        return evidence
    is_excess = comparison.select_excess_holders(evidence.find_holders(is_marker))
    return evidence if is_excess is None else _remove_terms(evidence, is_marker, is_excess)


def _match_prevalence(
    evidence: PropertyEvidence, comparison: Comparison, has_value: Mask
) -> PropertyEvidence:
    """Mask the property on some labeled nodes, if fewer targets have it."""
    is_excess = comparison.select_excess_holders(has_value)
    if is_excess is None or not _predicts_class(
        evidence, comparison, has_value, STRONG_CORRELATION
    ):
        return evidence
    return _copy_from_donors(evidence, comparison, is_excess, comparison.is_target & ~has_value)


def _is_collection(evidence: PropertyEvidence) -> bool:
    return all(block.feature_type in _COLLECTION_TYPES for block in evidence.term_blocks) and bool(
        evidence.term_blocks
    )


def _split_by_block(evidence: PropertyEvidence, is_selected: Mask) -> list[Mask]:
    """The part of the column mask `is_selected` for each of `evidence.term_blocks`."""
    bounds = np.cumsum([block.column_count for block in evidence.term_blocks])
    return np.split(is_selected, bounds)[:-1]


def _remove_terms(evidence: PropertyEvidence, is_removed: Mask, nodes: Mask) -> PropertyEvidence:
    """`evidence` without the columns `is_removed` on the mask `nodes`."""
    old_blocks = evidence.term_blocks
    new_blocks = remove_terms(old_blocks, _split_by_block(evidence, is_removed), nodes)
    replacements = dict(zip(map(id, old_blocks), new_blocks, strict=True))
    masked = replace(evidence, blocks=tuple(replacements.get(id(b), b) for b in evidence.blocks))
    absence = sparse.csr_array(~masked.has_value[:, None], dtype=np.float32)
    blocks = (
        replace(block, counts=absence) if block.is_absence_indicator else block
        for block in masked.blocks
    )
    return replace(evidence, blocks=tuple(blocks))


def _copy_from_donors(
    evidence: PropertyEvidence, comparison: Comparison, recipients: Mask, is_donor: Mask
) -> PropertyEvidence:
    if not recipients.any():
        return evidence
    rows = np.arange(len(recipients))
    rows[recipients] = comparison.sample_donors(rows[recipients], is_donor)
    blocks = (
        replace(block, counts=block.counts[rows])
        if block.numeric_values is None
        else replace(block, numeric_values=block.numeric_values[rows])
        for block in evidence.blocks
    )
    return replace(evidence, blocks=tuple(blocks))


def _describe_terms(evidence: PropertyEvidence, is_selected: Mask) -> str:
    """Name the selected terms of the first block that has any, such as words before word pairs."""
    pairs = zip(evidence.term_blocks, _split_by_block(evidence, is_selected), strict=True)
    block, mask = next((block, mask) for block, mask in pairs if mask.any())
    noun = {"text": "term", "tags": "tag", "counts": "column"}.get(block.feature_type, "value")
    terms = [str(block.terms[column]) for column in np.flatnonzero(mask).tolist()]
    names = terms if noun == "column" else list(map(repr, terms))
    return f"{format_examples(noun, names)} of {evidence.description}"
