"""The Trainer for soft trees."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import EvalPrediction, Trainer, TrainerControl, TrainingArguments
from transformers.trainer_utils import PredictionOutput, TrainOutput

from softtrees.exceptions import SoftTreesError
from softtrees.hub.upload import HubRepo
from softtrees.models.cache import EncodingCache
from softtrees.models.configuration import LearnedSentences
from softtrees.models.inputs import TreeTargets
from softtrees.models.loss import compute_divergences
from softtrees.models.modeling import SoftTreeParser
from softtrees.recipes import RECIPES
from softtrees.training.arguments import SoftTreeTrainingArguments
from softtrees.training.collator import SoftTreeCollator
from softtrees.training.corpus import TreeSequence, collect_labels, find_dropped_rows, group_by_language
from softtrees.training.datasets import TrainerData, TreeDataset, convert_data
from softtrees.training.evaluator import (
    Collator,
    EvaluationResult,
    Evaluator,
    insert_empty_annotations,
    merge_language_metrics,
)
from softtrees.training.samplers import CurriculumBatchSampler, SampledBatch

_ENCODER_PREFIXES = ("network.", "updates.")


class SoftTreeTrainer(Trainer):
    """Train a parser on soft or gold trees. The parser gains any labels that the training data has and it lacks.

    Args:
        model: The parser, which is trained in place, or a name for `SoftTreeParser.from_pretrained`.
        args: `SoftTreeTrainingArguments`, or `TrainingArguments`, which are converted to those.
        data_collator: A function from a list of rows to a batch; by default a `SoftTreeCollator`. A custom one gets
            dicts of softtrees' columns, with labels as strings.
        train_dataset: A dataset of `project`, `Stages` or `load_treebank`, or one with UD's columns. It is split by its
            `lang` column, unless it is a dict of datasets by language. Of an `IterableDataset`, the words that
            `max_steps` can train on are read into memory first, since their labels determine the parser's layers.
        eval_dataset: The same forms. An `IterableDataset` is read to its end.
        encodings: The cache of a frozen encoder's output, to reuse it between trainers.
        kwargs: The parent's remaining arguments, except `preprocess_logits_for_metrics`. `compute_loss_func` gets a
            `ParserOutput`, its `TreeTargets` and `num_items_in_batch`, the word count of the optimizer step.

    Example:
        trees = softtrees.load_treebank("sample/fo.conllu")
        SoftTreeTrainer("multilingual", SoftTreeTrainingArguments("checkpoints"), train_dataset=trees).train()
    """

    loss_is_scaled_for_ga = True
    is_in_train = False  # The parent sets it only after it first calls `call_model_init`.
    control: TrainerControl

    def __init__(
        self,
        model: SoftTreeParser | str | os.PathLike[str] | None = None,
        args: TrainingArguments | None = None,
        data_collator: Collator | None = None,
        train_dataset: TrainerData | None = None,
        eval_dataset: TrainerData | None = None,
        *,
        encodings: EncodingCache | None = None,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("preprocess_logits_for_metrics"):
            raise ValueError("compute_metrics gets decoded trees, not logits; omit preprocess_logits_for_metrics")
        self.args = args = SoftTreeTrainingArguments.from_arguments(args)
        if isinstance(data_collator, SoftTreeCollator) and data_collator.recipe != args.recipe:
            raise ValueError(f"data_collator has the recipe {data_collator.recipe!r}; build it with {args.recipe!r}")
        self.corpora = group_by_language(convert_data(train_dataset, args.max_training_words))
        self._custom_collator = data_collator
        self._shared_encodings = encodings
        if isinstance(model, str | os.PathLike):
            model = SoftTreeParser.from_pretrained(model, device=args.device, token=args.hub_token)
        if model is not None:
            initial_parameters = set(model.to(args.device).parameters())
            self._set_up_parser(model)
            if kwargs.get("optimizers", [None])[0] and set(model.parameters()) - initial_parameters:
                raise ValueError("train_dataset adds parameters; pass optimizer_cls_and_kwargs, not optimizers")
        eval_corpora = group_by_language(convert_data(eval_dataset))
        super().__init__(model, args, data_collator, self.corpora, eval_corpora or None, **kwargs)
        self.data_collator = self._collator  # The parent replaces `None` with its default.
        lengths = {language: corpus.lengths for language, corpus in self.corpora.items()}
        self.batch_sampler = CurriculumBatchSampler(lengths, args, self._compute_group_losses)
        self.curriculum = self.batch_sampler.curriculum
        self.add_callback(self.curriculum)
        self._sampled_batch: SampledBatch | None = None  # The batch in `training_step`.
        # For each language since the last log entry: the KL divergence and the target mass.
        self._divergences = torch.zeros(len(self.corpora), 2, device=args.device)

    def call_model_init(self, trial: Any = None) -> SoftTreeParser:
        parser = super().call_model_init(trial).to(self.args.device)
        self._set_up_parser(parser)
        if self.is_in_train:  # `train` replaces the parser that `__init__` made.
            self.model = parser
            self.record_gold_sentences()
        return parser

    def _set_up_parser(self, parser: SoftTreeParser) -> None:
        """Adapt `parser` to the training data, and set the collator and the encoding cache that depend on it."""
        torch.manual_seed(self.args.seed)
        layers = prepare_parser(parser, self.corpora, self.args)
        self._collator = self._custom_collator or SoftTreeCollator(parser, recipe=self.args.recipe, layers=layers)
        if isinstance(self._collator, SoftTreeCollator):
            self._collator.config = parser.config  # It may have been built before this parser was loaded.
        self.data_collator = self._collator
        self.encodings: EncodingCache | None = None
        if not (self.args.fine_tune or self.args.update_rank) and parser.encoder:
            self.encodings = self._shared_encodings or EncodingCache(parser.encoder, Path(self.args.output_dir))

    def train(self, *args: Any, **kwargs: Any) -> TrainOutput:
        """Train as the parent does. The parser and its checkpoints record the gold sentences, for `evaluate`."""
        self.record_gold_sentences()
        return super().train(*args, **kwargs)

    def record_gold_sentences(self) -> None:
        """Add the hashes of the gold sentences in `train_dataset` to the parser's config."""
        tables = {table for corpus in self.corpora.values() for table in corpus.parts}
        sentences = (words for table in tables for words in table.get_annotated_sentences())
        learned = LearnedSentences.from_config(self.model.config) | LearnedSentences.from_sentences(sentences)
        learned.write_to_config(self.model.config)

    def get_train_dataloader(self) -> DataLoader:
        """Return a loader of this process's batches.

        It has no workers and is not wrapped by accelerate: both prefetch, so the curriculum would see stale losses.
        """
        if not self.corpora:
            raise ValueError("training needs a train_dataset with at least one tree")
        if self.encodings:
            self.encodings.precompute(self._train_rows.trees.sentences)
        return self._create_dataloader(self._train_rows, self.batch_sampler)

    def get_resumed_dataloader(self, dataloader: DataLoader, num_batches: int) -> DataLoader:
        """Skip no batch: the curriculum restores its position from the checkpoint."""
        return dataloader

    def get_eval_dataloader(self, eval_dataset: TrainerData | str | None = None) -> DataLoader:
        """Return a loader of this process's batches, from the longest sentences to the shortest."""
        dataset = self._create_dataset(self._get_eval_corpora(eval_dataset).values())
        return self._create_dataloader(dataset, self._create_evaluator().build_batches(dataset.trees.lengths))

    def get_test_dataloader(self, test_dataset: TrainerData) -> DataLoader:
        return self.get_eval_dataloader(test_dataset)

    def get_batch_samples(self, epoch_iterator: Iterator, num_batches: int, device: torch.device) -> tuple[list, int]:
        """Return this process's batches for one optimizer step, and the word count of all processes' batches."""
        batches = [
            {**batch, "sampled_batch": self.batch_sampler.last_batch} for batch in islice(epoch_iterator, num_batches)
        ]
        word_count = sum(int(batch["word_mask"].sum()) for batch in batches)
        if self.args.world_size > 1:
            word_count = int(self.accelerator.reduce(torch.tensor(word_count, device=device)))
        return batches, word_count

    def training_step(self, model: nn.Module, inputs: dict[str, Any], num_items_in_batch: int | None = None) -> Tensor:
        """Run the parent's step. A batch that overflows the GPU is split, unless it is accumulated with others."""
        inputs = dict(inputs)
        self._sampled_batch = inputs.pop("sampled_batch", None)
        row_indices = self._sampled_batch.row_indices if self._sampled_batch else []
        is_accumulated = self.args.world_size * self.args.gradient_accumulation_steps > 1
        parts: Sequence[Mapping[str, Any]] = [inputs]
        try:
            while True:
                try:
                    return torch.stack([self._train_on_batch(model, part, num_items_in_batch) for part in parts]).sum()
                except torch.OutOfMemoryError:
                    if is_accumulated or len(parts) >= len(row_indices):
                        raise SoftTreesError("the GPU ran out of memory; lower --batch-words") from None
                model.zero_grad()
                rows = [self._train_rows[index] for index in row_indices]
                part_count = min(2 * len(parts), len(rows))
                parts = [self.data_collator(rows[start::part_count]) for start in range(part_count)]
        finally:
            self._sampled_batch = None

    def _train_on_batch(self, model: nn.Module, batch: Mapping[str, Any], num_items_in_batch: int | None) -> Tensor:
        if self._sampled_batch:
            # Dropout depends on the batch's index alone, so neither the process count nor resuming changes a run.
            _seed_device(self.args.device, hash((self.args.seed, self._sampled_batch.global_index)))
        return super().training_step(model, {**batch, "encode": self.encodings}, num_items_in_batch)

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: int | None = None,
    ) -> Any:
        """Return the loss per word of the optimizer step, scaled so that averaging over processes sums gradients."""
        outputs = model(**inputs, num_items_in_batch=num_items_in_batch)
        targets = TreeTargets.from_batch(inputs, self.args.device)
        if self._sampled_batch:
            self._divergences[self._sampled_batch.language_index] += compute_divergences(outputs.scores, targets).sum(0)
        loss = outputs.loss
        if self.compute_loss_func:
            loss = self.compute_loss_func(outputs, targets, num_items_in_batch=num_items_in_batch)
        if num_items_in_batch:
            loss = loss * self.args.world_size
        return (loss, outputs) if return_outputs else loss

    def floating_point_ops(self, inputs: dict[str, Any]) -> int:
        """Return 0: the parent's estimate assumes that `input_ids` are subwords and that the encoder runs."""
        return 0

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        """Create the optimizer, with the encoder's parameters in a group at `encoder_learning_rate`."""
        if self.optimizer is None:
            optimizer_class, settings = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(
                self.args, self.model
            )
            learning_rates = {True: self.args.encoder_learning_rate, False: settings.get("lr", self.args.learning_rate)}
            parameters: dict[bool, list[nn.Parameter]] = {}
            for name, parameter in self.model.named_parameters():
                if parameter.requires_grad:
                    parameters.setdefault(name.startswith(_ENCODER_PREFIXES), []).append(parameter)
            groups = [{"params": group, "lr": learning_rates[in_encoder]} for in_encoder, group in parameters.items()]
            self.optimizer: Any = optimizer_class(groups, **{"weight_decay": self.args.weight_decay} | settings)
        return self.optimizer

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Add each language's divergence since the last entry, as `loss/LANG`, and its fraction of the batches."""
        if "loss" in logs:
            totals = self.accelerator.reduce(self._divergences).tolist()
            self._divergences.zero_()
            for language, (divergence, mass) in zip(self.corpora, totals, strict=True):
                if mass:
                    logs[f"loss/{language}"] = divergence / mass
            logs |= {
                f"share/{language}": fraction for language, fraction in self.curriculum.get_batch_fractions().items()
            }
        super().log(logs, start_time)

    def evaluate(
        self, eval_dataset: TrainerData | str | None = None, ignore_keys: object = None, metric_key_prefix: str = "eval"
    ) -> dict[str, float]:
        """Return the loss per word, the agreement (on gold trees, LAS) and `compute_metrics`, by language and mean."""
        corpora = self._get_eval_corpora(eval_dataset)
        metrics, _ = self._evaluate_corpora(corpora, metric_key_prefix, decode=bool(self.compute_metrics))
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def predict(
        self, test_dataset: TrainerData, ignore_keys: object = None, metric_key_prefix: str = "test"
    ) -> PredictionOutput:
        """Return each row's best tree and its reference, as dicts that `AttachmentScores` takes, and the metrics.

        The dicts of a row that the stages marked as `dropped` hold empty lists.
        """
        data = convert_data(test_dataset)
        metrics, results = self._evaluate_corpora(group_by_language(data, split=False), metric_key_prefix, decode=True)
        self.control = self.callback_handler.on_predict(self.args, self.state, self.control, metrics)
        is_dropped = find_dropped_rows(data)
        predictions = insert_empty_annotations((tree for result in results for tree in result.predictions), is_dropped)
        references = insert_empty_annotations((tree for result in results for tree in result.references), is_dropped)
        return PredictionOutput(predictions, references, metrics)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the parser as safetensors and JSON, without the parent's pickle of `args`."""
        output_dir = output_dir or self.args.output_dir
        if self.args.should_save:
            if self.processing_class is not None:  # First, so that it cannot replace the parser's tokenizer.json.
                self.processing_class.save_pretrained(output_dir)
            self.model.save_pretrained(output_dir)
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub(commit_message="Model save")

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        """Check that a push would be accepted. The repo is created only when there is a parser to upload."""
        if self.is_world_process_zero():
            self.hub_model_id = self._resolve_repo(token, private).repo

    def push_to_hub(
        self,
        commit_message: str | None = None,
        *,
        token: str | None = None,
        private: bool | None = None,
        revision: str | None = None,
    ) -> str | None:
        """Upload the parser alone and return its URL. `private` defaults to `args.hub_private_repo`."""
        if revision:
            raise ValueError("SoftTreeTrainer pushes to the main branch only; omit revision")
        self.save_model(_internal_call=True)
        if not self.is_world_process_zero():
            return None
        parser = self.model.make_portable()
        repo = replace(self._resolve_repo(token, private), message=commit_message)
        return repo.push_parser(parser.save_pretrained, parser.config.languages or ())

    def _resolve_repo(self, token: str | None, private: bool | None) -> HubRepo:
        repo_id = self.args.hub_model_id or Path(self.args.output_dir).absolute().name
        is_public = (self.args.hub_private_repo if private is None else private) is False
        return HubRepo.from_repo_id(repo_id, "model", public=is_public, token=token or self.args.hub_token)

    @cached_property
    def _train_rows(self) -> TreeDataset:
        return self._create_dataset(self.corpora.values())

    def _create_dataset(self, corpora: Iterable[TreeSequence]) -> TreeDataset:
        return TreeDataset(corpora, as_dicts=type(self.data_collator) is not SoftTreeCollator)

    def _create_dataloader(self, dataset: TreeDataset, batches: Iterable[list[int]]) -> DataLoader:
        # Without a generator, each new iterator would draw a seed from the global one.
        return DataLoader(dataset, batch_sampler=batches, collate_fn=self.data_collator, generator=torch.Generator())

    def _create_evaluator(self) -> Evaluator:
        return Evaluator(self.model, self.data_collator, self.encodings, self.accelerator, self.args.batch_words)

    def _compute_group_losses(self, groups: list[list[int]]) -> list[float]:
        return self._create_evaluator().compute_group_losses(self._train_rows, groups)

    def _get_eval_corpora(self, eval_dataset: TrainerData | str | None) -> Mapping[str, TreeSequence]:
        """A string is a key of `self.eval_dataset`, as in the parent."""
        if isinstance(eval_dataset, str):
            eval_dataset = {eval_dataset: self.eval_dataset[eval_dataset]}
        return group_by_language(convert_data(self.eval_dataset if eval_dataset is None else eval_dataset))

    def _evaluate_corpora(
        self, corpora: Mapping[str, TreeSequence], prefix: str, *, decode: bool
    ) -> tuple[dict[str, float], list[EvaluationResult]]:
        def notify_callbacks() -> None:
            self.control = self.callback_handler.on_prediction_step(self.args, self.state, self.control)

        if not corpora:
            raise ValueError("evaluating needs a dataset with at least one tree")
        evaluator = self._create_evaluator()
        results = {}
        for language, corpus in corpora.items():
            if self.encodings:
                self.encodings.precompute(corpus.sentences)
            result = evaluator.evaluate_dataset(self._create_dataset([corpus]), notify_callbacks, decode=decode)
            if self.compute_metrics:
                result.metrics.update(self.compute_metrics(EvalPrediction(result.predictions, result.references)))
            results[language] = result
        metrics = merge_language_metrics({language: result.metrics for language, result in results.items()}, prefix)
        return metrics, list(results.values())


def prepare_parser(
    parser: SoftTreeParser, corpora: Mapping[str, TreeSequence], args: SoftTreeTrainingArguments
) -> list[str]:
    """Add the labels that `parser` lacks, set which parameters train, and return the word-level layers that do."""
    parser.config.languages = [language for language in corpora if language != "und"] or parser.config.languages
    labels = collect_labels(corpora.values(), parser.config.tags)
    parser.add_labels(labels.relations, labels.tags)
    if labels.has_gold and args.characters and RECIPES[args.recipe].characters:
        parser.add_character_embedding()
    for layer, tagger in parser.taggers.items():
        tagger.requires_grad_(layer in labels.tags)  # Distributed training refuses a parameter without a gradient.
    if args.fine_tune:
        parser.embed_encoder()
        parser.config.fine_tuned = True
    if args.update_rank:
        parser.enable_lora_training(args.update_rank)
    parser.updates.requires_grad_(bool(args.update_rank))
    if parser.network is not None:
        parser.network.requires_grad_(args.fine_tune)
        # Few subwords occur in training, and updating their embeddings would misalign them with the rest.
        parser.network.get_input_embeddings().requires_grad_(False)
    return list(labels.tags)


def _seed_device(device: torch.device, seed: int) -> None:
    """Seed only this device's generator: `torch.manual_seed` is too slow to call at every step."""
    generator = torch.default_generator if device.type == "cpu" else torch.get_device_module(device)
    generator.manual_seed(seed)
