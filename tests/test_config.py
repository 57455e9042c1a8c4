from pathlib import Path

import pytest

from hibcg.configs import ConfigError
from hibcg.configs.components import REGISTRIES, component_class
from hibcg.configs.loader import PRESETS, load_config, parse_overrides, preset_names
from hibcg.configs.schema import Config
from hibcg.envs.text import write
from hibcg.runners.cli import main


def load(*words, config="hibcg", env="magent"):
    return load_config(config, env, parse_overrides(["seed=1", *words]))


def saved(text, name="mine.yaml"):
    Path(name).write_bytes(text.encode())
    return name


def test_precedence_rises_from_defaults_to_overrides():
    assert load("recipe=paper", env="planted").buffer_size == Config.model_fields["buffer_size"].default
    assert load().test_nepisode == 16
    assert (load("recipe=paper").hidden_dim, load("recipe=paper", env="planted").hidden_dim) == (128, 64)
    assert load(config="hib_flat").prior == "flat"
    env = saved("extends: magent\nprior: group\nlr: 0.1\ngamma: 0.1\nrecipe: paper", "env.yaml")
    alg = saved("extends: hib_flat\nlr: 0.2\ngamma: 0.2")
    config = load("gamma=0.3", config=alg, env=env)
    assert (config.hidden_dim, config.prior, config.lr, config.gamma, config.name) == (
        128,
        "group",
        0.2,
        0.3,
        "mine",
    )


def test_a_file_that_names_an_environment_gets_its_preset():
    assert load(env=saved("env: magent\nenv_args:\n  map_name: battle_64")) == load(
        "env_args.map_name=battle_64"
    )


def test_a_copy_of_a_preset_works_as_the_preset_and_can_name_the_run():
    copy = saved((PRESETS / "envs/magent.yaml").read_text() + "name: copied")
    assert load(env=copy) == load("name=copied")


def test_a_printed_config_refuses_what_it_would_silently_override():
    printed = saved(write(load().model_dump(mode="json")))
    with pytest.raises(ConfigError, match="would change nothing"):
        load("recipe=paper", config=printed)
    with pytest.raises(ConfigError, match="contradicts"):
        load(config=printed, env="planted")


def test_an_embedded_map_gives_way_to_another_name():
    saved("episode_limit: 9\nrandom_teams: {allies: 2, enemies: 2, weights: {marine: 1}}", "duel.yaml")
    printed = saved(write(load("env_args.map_name=duel.yaml", env="skirmish").model_dump(mode="json")))
    Path("duel.yaml").unlink()
    assert load(config=printed, env="skirmish").options("env").spawner().n_allies == 2
    assert load("env_args.map_name=8m", config=printed, env="skirmish").options("env").spawner().n_allies == 8


def test_free_arguments_are_read_as_they_were_meant():
    words = (f"env_args.kwargs.{word}" for word in ("a=(5,5)", "b=no", "c='no'", "d=nan", "e=1e-3"))
    assert load(*words, env="gymma").env_args["kwargs"] == {
        "a": [5, 5],
        "b": False,
        "c": "no",
        "d": "nan",
        "e": 1e-3,
    }


def test_options_stay_with_the_component_that_they_were_given_for():
    assert load("recipe=paper", config="qmix").comm_args == {}
    assert load("recipe=paper", "comm=hibcg", config="qmix").comm_args == load("recipe=paper").comm_args
    assert load("mixer=null").mixer == load("mixer=none").mixer == "none"


def test_the_paper_recipe_is_the_literal_reading():
    config = load("recipe=paper")
    comm = config.options("comm")
    assert (comm.edge_units, comm.aib_budget, comm.group_loss, comm.message_ratio) == (
        "absolute",
        None,
        "q",
        0.05,
    )
    assert (config.batch_size, config.replay_ratio, config.window, config.batch_size_run) == (32, 32, None, 1)


def test_a_file_means_what_the_same_words_do_on_the_command_line():
    text = "extends: hibcg\r\nname: hibcg # mine\r\nlr: 5e-4\r\nt_max: 2e6\r\nlog_interval: 2_000\r\n"
    text += "mute: True\r\nenv_args.map_name: battle_64\r\ncomm_args:\r\nbatch_size: 010\r\n"
    words = "lr=0.0005 t_max=2000000 log_interval=2000 mute=true env_args.map_name=battle_64 batch_size=10"
    assert load(config=saved(text)) == load(*words.split())


@pytest.mark.parametrize("name", ["007", "1e3", "true", "null", "a: b #c", "ünï"])
def test_text_stays_text(name):
    assert load(f"name={name}").name == name


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("preset", preset_names("algs"))
def test_a_printed_config_loads_back_and_starts_nothing(preset, recipe, capsys):
    words = ["with", "seed=1", "name=1e3", f"recipe={recipe}"]
    assert main(["train", f"--config={preset}", "--env-config=magent", *words, "--print-config"]) == 0
    assert not Path("results").exists()
    assert load(config=saved(capsys.readouterr().out)) == load(*words[1:], config=preset)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("with priro=flat", "unknown key 'priro'. Did you mean 'prior'?"),
        ("with map_name=battle_64", "Did you mean 'env_args.map_name'?"),
        ("with env_args.mapname=x", "Did you mean 'env_args.map_name'?"),
        ("with comm_args.prior=flat", "Did you mean 'prior'?"),
        ("with warmup=3", "Did you mean 'comm_args.warmup'?"),
        ("--config=qmix with comm_args.warmup=3", "unknown key 'comm_args.warmup' for comm=none"),
        ("--config=hibgc", "unknown preset 'hibgc'. Did you mean 'hibcg'?"),
        ("--env-config=magnet", "Did you mean 'magent'?"),
        ("with env_args.map_name=batle_64", "unknown map. Did you mean 'battle_64'?"),
        ("with env_args.map_name=battle_9999", "battle_2 to battle_1024"),
        ("--env-config=planted with env_args.map_name=team", "Did you mean 'teams'?"),
        ("with prior=flt", "prior=flt: unknown value. Did you mean 'flat'?"),
        ("with recipe=papr", "Did you mean 'paper'?"),
        ("with mixer=qmx", "unknown mixer 'qmx'. Did you mean 'qmix'?"),
        ("with lr=fast", "lr=fast: should be a finite number"),
        ("with t_max=1.5", "t_max=1.5: should be a valid integer"),
        ("with gamma=2", "gamma=2: should be less than or equal to 1"),
        ("with lr=inf", "lr=inf: should be a finite number"),
        ("with seed=true", "seed=true: should be a finite number"),
        ("with env_args=3", "write env_args.<key>=<value>"),
        ("with lr", "'lr' is not key=value"),
        ("with buffer_size=4", "must be at least batch_size"),
        ("with common_reward=false", "set common_reward=true or mixer=none"),
        ("with buffer_size=1e9", "Set buffer_size="),
        ("with env=skirmish", "contradicts --env-config=magent"),
        ("with window=null", "burn_in=2 applies only to windows"),
        ("with save_model=True", "runs always save"),
        ("--config=absent.yaml", "can't read absent.yaml"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_leaves_nothing(words, message, capsys):
    assert main(["train", "--config=hibcg", "--env-config=magent", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr: 1\nprior: [flat", "line 2: broken YAML"),
        ("env_args:\n\tmap_name: battle_64", "line 2: broken YAML: a tab"),
        ("lr: 1\ngamma: 1\nlr: 2", "line 3: 'lr' is set twice"),
        ("lr:1", "a space after the colon"),
        ("", "must hold lines"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: qmx", "Did you mean 'qmix'?"),
        ("lr: &a [*a]", "over the limit of 16 levels"),
        ("lr: " + "[" * 5000, "over the limit of 16 levels"),
        ("#" * 1_000_001, "over the limit of 1,000,000 bytes"),
        ("lr: !!python/name:os.system x", "should be a finite number"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused(text, message):
    with pytest.raises(ConfigError, match=message.replace("?", r"\?")):
        load(config=saved(text))


def test_every_option_has_help():
    models = [component_class(kind, name).Options for kind, names in REGISTRIES.items() for name in names]
    fields = [item for model in (Config, *models) for item in model.model_fields.items()]
    assert [name for name, field in fields if not field.description] == []
