import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

torch = pytest.importorskip("torch")

from fasttrack import Detections, link
from fasttrack.cli.app import main
from fasttrack.evaluation.detection import footage
from fasttrack.evaluation.metrics import ap50, hota
from fasttrack.keyframes.schedulers.policy import DETECT, FEATURES, KEEP, LONGEST_BASE, SHORTEN
from fasttrack.linking import pairs
from fasttrack.linking.model import Pairs, TrackModel
from fasttrack.models.runtime import Network
from fasttrack.training.keyframes import (
    aggregator,
    scheduler,
)
from fasttrack.training.keyframes.aggregator_network import BottleneckLstm
from fasttrack.training.keyframes.episodes import Episodes
from fasttrack.training.keyframes.replay import ReplaySampler
from fasttrack.training.keyframes.staged import stage
from fasttrack.training.linker.network import TrackNetwork
from fasttrack.training.loop import TrainingRun
from tests.keyframes.fakes import Knower, pipeline, results
from tests.linking.walks import detected, walkers, write_sequence
from tests.scenes import Scene
from tests.stored import VERSION_1, VERSION_2, unpack

SCENE = Scene(frames=36, objects=2, size=(160, 120), side=30)
FRAMES, BOXES = list(SCENE), SCENE.boxes


@pytest.fixture
def detector(monkeypatch):
    knower = Knower(FRAMES, BOXES, misses=[(5, 0), (9, 1)])

    def detect(frame):
        found = knower(frame)
        found.class_names = ["person"]
        return found

    monkeypatch.setattr(footage, "load_detector", lambda name, confidence: detect)
    return knower


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips") / "walk"
    (folder / "img1").mkdir(parents=True)
    rows = []
    for number, (frame, boxes) in enumerate(zip(FRAMES, BOXES, strict=True), 1):
        Image.fromarray(frame[..., ::-1]).save(folder / "img1" / f"{number}.bmp")
        rows += [f"{number},{k},{x + 1},{y + 1},30,30,1" for k, (x, y, _, _) in enumerate(boxes, 1)]
    (folder / "gt.txt").write_text("\n".join(rows))
    return folder


@pytest.fixture
def sampler(dataset, detector, tmp_path):
    return ReplaySampler.with_labels(footage.load_footage([dataset], tmp_path), ["fake"], "fake")


def test_the_detector_runs_once_a_frame_even_across_runs(dataset, detector, tmp_path):
    for interval in (1, 3):
        (clip,) = footage.load_footage([dataset], tmp_path)
        replay_clip = footage.whole_clip(clip, "fake")[::-1]
        found = [step.detections for step in replay_clip.play(interval=interval)]
        np.testing.assert_allclose(found[0].xyxy, replay_clip.true_boxes()[0].xyxy, atol=1)
    assert sorted(detector.calls) == list(range(36))


def test_footage_without_labels_is_model_labelled(dataset, detector, tmp_path):
    detector.confidence = 0.99
    clips = footage.load_footage([dataset / "img1"], tmp_path)
    sampler = ReplaySampler.with_labels(clips, ["fake"], "fake")
    truth = sampler.model_labelled[0].true_boxes()[22]
    assert not sampler.labelled and not truth.data["ignored"].any()
    np.testing.assert_allclose(truth.xyxy, BOXES[22], atol=4)


def test_a_run_on_every_frame_stands_in_for_labels(dataset, detector, tmp_path):
    (clip,) = footage.load_footage([dataset / "img1"], tmp_path)
    truth = footage.reference_clip(clip, "fake").true_boxes()
    assert [each.tracker_id.tolist() for each in truth] == [[1, 2]] * 36
    np.testing.assert_allclose(truth[5].xyxy, BOXES[5], atol=3)  # The detector missed one here.


def test_the_linkers_command_is_seeded_and_learns_from_boxes_and_footage(
    dataset, detector, tmp_path
):
    boxes = walkers()
    write_sequence(tmp_path / "boxes" / "street-1", detected(boxes), truth=boxes)
    outputs = [tmp_path / "first.safetensors", tmp_path / "second.safetensors"]
    for output in outputs:
        options = ["--detector", "fake", "--excerpts", 12, "--footage-excerpts", 2, "--steps", 150]
        assert main(["train", "linker", tmp_path / "boxes", dataset, *options, "-o", output]) == 0
    # The bytes may differ, for safetensors writes its metadata in no fixed order.
    np.testing.assert_equal(*map(load_file, outputs))
    others = walkers(seed=5)
    steps = link(write_sequence(tmp_path / "other", detected(others)), model=outputs[0])
    truth = [Detections(each, tracker_id=range(4)) for each in others]
    assert hota([step.detections for step in steps], truth) > 0.8
    assert len(results(pipeline(FRAMES, BOXES, linker=outputs[0]), FRAMES)[-1]) == 2


def test_the_exported_track_model_is_the_trained_one(tmp_path):
    network, features = TrackNetwork(), torch.rand(50, pairs.FEATURES)
    candidates = Pairs(*[None] * 4, features.numpy())
    log_odds = TrackModel(network.export(tmp_path / "own.safetensors")).log_odds(candidates)
    np.testing.assert_allclose(log_odds, network.link(features).detach()[:, 0], atol=1e-5)


def test_detections_cached_above_one_confidence_do_not_serve_a_lower(dataset, detector, tmp_path):
    (clip,) = footage.load_footage([dataset], tmp_path)
    for confidence in (0.1, 0.05, 0.1):
        cached = footage.CachedDetector(clip, "fake", confidence)
        assert len(cached[0]) == 2
        cached.save()
    assert list(detector.calls) == [0, 0]


def test_a_staged_take_can_be_tracked(sampler):
    replay_clip = stage(sampler.labelled[0], np.random.default_rng(1), 20)
    assert (
        ap50([step.detections for step in replay_clip.play(interval=3)], replay_clip.true_boxes())
        > 0.6
    )


def test_an_untrained_lstm_is_the_rule(tmp_path):
    path = BottleneckLstm().export(tmp_path / "new.onnx")
    rule, lstm = (results(pipeline(FRAMES, BOXES, aggregator=a), FRAMES) for a in ("rule", path))
    for ours, theirs in zip(lstm, rule, strict=True):
        np.testing.assert_allclose(ours.xyxy, theirs.xyxy, atol=1e-3)
        np.testing.assert_allclose(ours.confidence, theirs.confidence, atol=1e-4)


def test_the_lstm_learns_and_its_export_steps_as_it_unrolls(sampler, tmp_path):
    recording, lines = aggregator.record_excerpts(sampler, 6, seed=0), []
    run = TrainingRun(steps=20, learning_rate=8e-3, device="cpu", report_seconds=0)
    network = aggregator.train_aggregator(recording, run, lines.append)
    losses = [float(line.split("loss ")[1].split()[0]) for line in lines]
    assert losses[-1] < 0.9 * losses[0]

    facts, memory = recording.evidence[:8, None], np.zeros((1, 64), np.float32)
    expected, _ = network.unroll(torch.tensor(facts), torch.tensor(memory), torch.zeros(8, 1, 1))
    exported = Network(network.export(tmp_path / "lstm.onnx"))
    for frame in facts:
        result, memory = exported(frame, memory)
    np.testing.assert_allclose(result[0, :4], expected.xyxy[-1].detach(), atol=1e-3)
    assert result[0, 4] == pytest.approx(expected.confidence[-1].sigmoid().item(), abs=1e-4)


def test_oracle_labels_follow_the_supplement():
    labels = scheduler.oracle_action(torch.tensor([9, 6, 3, 0]), torch.tensor(8))
    assert labels.tolist() == [KEEP, SHORTEN, DETECT, DETECT]


def test_survival_ends_at_the_halved_interval():
    chances = torch.eye(3)[KEEP].repeat(7, 1, 2, 1)
    chances[1, 0, 0] = torch.tensor([0.25, 0.25, 0.5])
    is_open = torch.arange(1, 8)[:, None, None] < torch.tensor([8, 4])
    assert scheduler.survival(chances, is_open)[:, 0].tolist() == [1, 0.75, 0.75] + [0.5] * 4


def episodes_with_events(count=240):
    """Boxes go wrong at a random age, and the first feature shows it."""
    is_stale = np.cumsum(np.random.default_rng(0).random((count, LONGEST_BASE)) < 0.06, axis=1) > 0
    features = np.zeros((count, LONGEST_BASE, FEATURES), np.float32)
    features[:, :, 0] = is_stale
    base = np.full(count, 16)
    return Episodes(features, 1.0 * is_stale, base, base, np.ones(count), np.arange(count) // 30)


def test_the_policy_learns_to_act_on_a_feature_that_matters():
    run = TrainingRun(steps=80, learning_rate=5e-3, device="cpu")
    policy = scheduler.train_scheduler(episodes_with_events(), run, lambda line: None)
    fresh, stale = (torch.tensor([9, 16, 16, value] + [0.0] * (FEATURES - 1)) for value in (0, 1))
    assert policy(fresh).argmax() == KEEP != policy(stale).argmax()


def test_a_version_2_aggregator_checkpoint_resumes(dataset, detector, tmp_path, capsys):
    checkpoint, output = unpack("aggregator.pt", VERSION_2, tmp_path), tmp_path / "own.onnx"
    options = ["--detector", "fake", "--excerpts", "2", "--steps", "5", "-o", str(output)]
    assert main(["train", "aggregator", str(dataset), *options, f"--checkpoint={checkpoint}"]) == 0
    assert "after step 3" in "".join(capsys.readouterr())
    assert len(results(pipeline(FRAMES, BOXES, aggregator=output), FRAMES)[-1]) == 2


@pytest.mark.parametrize("version", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_a_stored_scheduler_checkpoint_resumes(version, tmp_path):
    checkpoint, lines = unpack("scheduler.pt", version, tmp_path), []
    run = TrainingRun(steps=5, device="cpu", checkpoint=checkpoint)
    policy = scheduler.train_scheduler(episodes_with_events(), run, lines.append)
    assert "after step 3" in lines[0]
    video = pipeline(FRAMES, BOXES, scheduler=policy.export(tmp_path / "policy.onnx"))
    assert len(results(video, FRAMES)[-1]) == 2


@pytest.mark.parametrize("kind", ["aggregator", pytest.param("scheduler", marks=pytest.mark.slow)])
def test_the_command_is_seeded_and_writes_a_file_that_runs(kind, dataset, detector, tmp_path):
    outputs = [tmp_path / "first.onnx", tmp_path / "second.onnx"]
    for output in outputs:
        options = ["--detector", "fake", "--excerpts", "2", "--steps", "3", "-o", str(output)]
        assert main(["train", kind, str(dataset), *options]) == 0
    assert outputs[0].read_bytes() == outputs[1].read_bytes()
    assert len(results(pipeline(FRAMES, BOXES, **{kind: outputs[0]}), FRAMES)[-1]) == 2
