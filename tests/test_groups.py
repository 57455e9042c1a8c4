import numpy as np
import pytest
import torch
from conftest import read, tiny

from hibcg.analysis.dumps import load_dump
from hibcg.comm import Layout, Messenger, groups
from hibcg.comm.centroids import Centroids, relabel, ward
from hibcg.configs import ConfigError
from hibcg.envs.planted import Planted
from hibcg.runners.diagnostics import role_agreement


def test_distance_ratios_by_hand():
    layout, shares = Layout(np.ones((2, 1, 4), bool)), torch.eye(2)[[0, 0, 1, 1] * 2]
    points = torch.tensor([0.0, 2, 10, 12] * 2)[:, None]
    assert groups.q_distance_ratio(points, shares, layout).item() == pytest.approx(2 / 10, abs=1e-4)
    assert groups.obs_distance_ratio(points, shares, layout).item() == pytest.approx(4 / 104, abs=1e-4)
    assert groups.occupancy_shortfall(shares, 0.25) == 0
    assert groups.occupancy_shortfall(torch.eye(2)[[0] * 4], 0.25) == 0.25


@pytest.mark.parametrize("teams", [2, 3, 4])
@pytest.mark.parametrize("seed", range(3))
def test_the_group_loss_alone_finds_planted_teams(teams, seed):
    torch.manual_seed(seed)
    env, layout = Planted(Planted.Options(n_teams=teams), 32), Layout(np.ones((7, 32, 3 * teams), bool))
    divider = groups.Divider(env.spec.obs_dim, teams, window=10)
    optimizer = torch.optim.Adam(divider.parameters(), 1e-3)
    for update in range(100):
        truth = env.reset(range(32 * update, 32 * update + 32)).roles
        obs = layout.pack(torch.as_tensor(env.obs).transpose(0, 1))
        logits, _ = divider(obs, layout, None)
        optimizer.zero_grad()
        groups.obs_distance_ratio(obs, groups.soft_shares(logits), layout).backward()
        optimizer.step()
    found = layout.unpack(logits.argmax(-1))[-1].numpy()
    assert ((found[..., None] == found[:, None]) == (truth[..., None] == truth[:, None])).mean() > 0.98


@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.parametrize("sizes", [[3, 3], [3, 3, 3, 3], [6, 3, 1], [7, 2, 1]], ids=str)
def test_centroids_find_the_teams_and_their_number_on_every_seed(sizes, auto, centre):
    env, layout = Planted(Planted.Options(team_sizes=sizes), 200), Layout(np.ones((7, 40, sum(sizes)), bool))
    roles = torch.as_tensor(env.reset(range(200)).roles[:40]).repeat(7, 1)
    batches = [layout.pack(part.transpose(0, 1)) for part in torch.as_tensor(env.obs).split(40)]
    for seed in range(3):
        torch.manual_seed(seed)
        divider = Centroids(env.spec.obs_dim, 8 if auto else len(sizes), window=10, auto=auto, centre=centre)
        for update in range(50):
            divider.fit(divider.seen(batches[1 + update % 4], layout), layout)
        found = divider(batches[0], layout, None)[0].argmax(-1)
        assert len(found.unique()) == len(sizes)
        assert torch.div(*role_agreement(layout.to_frames(torch.eye(8)[found]), roles)) > 0.95


def test_centring_by_hand():
    layout = Layout(np.array([[[True, True, True]], [[True, False, True]]]))
    obs = torch.tensor([[[1.0, 2, 6]], [[10, 99, 20]]])[..., None]
    centred = layout.unpack(groups.centred(layout.pack(obs), layout))
    assert centred[:, 0, :, 0].tolist() == [[-2, -1, 3], [-5, 0, 5]]


@pytest.mark.parametrize(("options", "index"), [({}, 1), ({"group_centred": False}, 0)])
def test_groups_follow_the_agents_and_not_the_phase_of_the_episode(options, index):
    roles, phases = torch.tensor([0, 0, 0, 1, 1]), torch.arange(20) // 10
    obs = 0.1 * torch.randn(20, 8, 5, 2)
    obs[..., 0] += roles
    obs[..., 1] += 5 * phases[:, None, None]
    messenger = Messenger(2, 5, group_num=2, **options)
    for _ in range(30):
        messenger.losses(heard := messenger(obs), 0)
    found = torch.div(*role_agreement(heard.talk.members, roles.expand(160, 5)))
    assert found.item() == pytest.approx(index, abs=0.1)


@pytest.mark.parametrize("centre", [False, True])
def test_auto_finds_one_group_in_pure_noise(centre):
    divider, layout = Centroids(10, 8, window=10, auto=True, centre=centre), Layout(np.ones((7, 32, 9), bool))
    for _ in range(60):
        divider.fit(divider.seen(torch.randn(7 * 32 * 9, 10), layout), layout)
    assert len(divider.labels.unique()) == 1


def test_ward_and_relabelling_by_hand():
    sizes, centred = np.ones(4), np.array([-6.0, -4, 4, 6])
    products = np.outer(centred, centred)  # merging neighbours costs 2, and then merging the pairs 100
    assert [len(set(ward(products, sizes, 4, price))) for price in (1, 3, 101)] == [4, 2, 1]
    clusters = ward(products, sizes, most=2, price=0)
    assert relabel(clusters, np.array([2, 2, 2, 0]), sizes, groups=3).tolist() == [2, 2, 0, 0]


def test_groups_can_be_the_roles_which_the_agent_still_does_not_see():
    run = tiny(group_source="roles", env_args={"map_name": "bridge", "badge_noise": 50})
    dump = load_dump(run)
    assert np.array_equal(dump["groups"], dump["roles"])
    assert "loss_group" not in read(run, "metrics")
    weights = torch.load(max((run / "checkpoints").glob("*.pt")))["learner"]
    assert weights["controller.agent.encode.weight"].shape[1] == (2 + 3 + 4 + 4) + 16


@pytest.mark.parametrize(
    ("env", "overrides", "message"),
    [
        ("magent", {"group_source": "roles"}, "has no roles"),
        ("planted", {"group_source": "roles", "group_num": 2}, "set group_num=3"),
        ("planted", {"group_source": "network", "group_num": "auto"}, "needs group_source=centroids"),
        ("planted", {"comm_args.group_loss": "q"}, "set group_source=network"),
        ("planted", {"group_num": "many"}, "should be a finite number or auto"),
        ("planted", {"group_num": 0}, "^group_num=0: should be greater than or equal to 1$"),
    ],
)
def test_impossible_groups_are_refused(env, overrides, message):
    with pytest.raises(ConfigError, match=message):
        tiny(env=env, **overrides)
