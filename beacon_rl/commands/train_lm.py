"""`beacon-rl train-lm`"""

from beacon_rl.commands.overrides import as_yaml, parse_overrides


def main(argv: list[str]) -> int:
    arguments = parse_overrides(
        argv,
        "train-lm",
        "Train a language model through TRL. The default is BEACON on the short ToolChain, with a "
        "tiny transformer that is built here, so nothing is downloaded.",
        "lm.model=Qwen/Qwen2.5-0.5B-Instruct lm.lora.rank=16 env=repo_repair algo=gigpo",
    )

    from beacon_rl.commands.eval import describe_outcomes
    from beacon_rl.train.lm.config import load_config
    from beacon_rl.train.lm.run import train

    config = load_config(arguments.overrides)
    if arguments.config:
        print(as_yaml(config), end="")
    elif folder := train(config, show=True):
        summary = folder.read_summary()
        print(f"{config.arm} on {config.env.id}, {config.lm.model or 'the tiny model'}")
        results = {"start": summary["start"], f"iteration {summary['iterations']}": summary}
        for moment, outcomes in results.items():
            if outcomes:
                described = describe_outcomes(outcomes, summary["episodes"])
                print(f"{moment}: {described}, invalid replies {outcomes['invalid']:.1%}")
        print(f"files in {folder.path}")
    return 0
