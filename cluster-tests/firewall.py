"""Has the kernel drop packets between hosts, or abort their connections."""

from cluster import IN_GUEST, address, shell


def nft(host: int) -> str:
    """In the guest all hosts share one firewall."""
    return "nft" if IN_GUEST else f"ip netns exec h{host} nft"


def dropping(host: int, rule: str) -> str:
    """A command that has a host drop the packets that arrive and match."""
    chain = f"type filter hook input priority 0; {rule} drop;"
    return f"echo 'table ip cut {{ chain input {{ {chain} }}; }}' | {nft(host)} -f -"


def drop(host: int, rule: str) -> None:
    shell(dropping(host, rule))


def mend(*hosts: int) -> None:
    shell("; ".join(f"{firewall} delete table ip cut" for firewall in set(map(nft, hosts))))


def cut_one_way(sender: int, receiver: int) -> None:
    drop(receiver, f"ip saddr {address(sender)} ip daddr {address(receiver)}")


def cut(one: int, other: int) -> None:
    cut_one_way(other, one)
    cut_one_way(one, other)


def abort_connections(one: int, other: int) -> bool:
    """Says whether there were any."""
    return address(other) in shell(
        f"ip netns exec h{one} ss -tnK state established dst {address(other)} 2>&1"
    )
