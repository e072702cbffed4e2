"""Keys from the real ssh-keygen, as people paste them."""

import subprocess
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ssh.laptop import make_key
from workspaces.errors import Invalid
from workspaces.recipes.ssh_keys import read_known_hosts, read_public_key

PASTES = {
    "as it is": lambda line: line,
    "from Windows": lambda line: "\ufeff" + line.replace("\n", "\r\n"),
    "wrapped by a terminal": lambda line: "\n".join(textwrap.wrap(line, 40, break_on_hyphens=False)),
    "with a mail's spaces": lambda line: "  " + line.replace(" ", "\u00a0"),
    "in quotes": lambda line: f'"{line.strip()}"',
    "with the prompt": lambda line: f"me@laptop:~$ cat .ssh/id.pub\n{line}",
    "from authorized_keys": lambda line: f"no-pty,no-user-rc {line}",
    "only its middle": lambda line: line.split()[1],
}


def keygen(*arguments):
    return subprocess.run(["ssh-keygen", *arguments], capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module", params=["ed25519", "ecdsa", "rsa"])
def key(request, tmp_path_factory):
    make_key(path := tmp_path_factory.mktemp("key") / "id", "-t", request.param, "-C", "Zoë's laptop")
    return path


def refusal(reader, text):
    with pytest.raises(Invalid) as caught:
        reader(text)
    return str(caught.value)


def test_every_form_of_a_key_is_that_key(key):
    line, fingerprint = key.with_suffix(".pub").read_text(), keygen("-lf", key).split()[1]
    forms = {name: paste(line) for name, paste in PASTES.items()}
    forms["PuTTY's"] = keygen("-ef", key).replace("\n", "\r\n")
    forms["PuTTY's, from a web page"] = keygen("-ef", key).replace(" ", "\u00a0").replace("\n", "\r  ")
    if "ed25519" not in line:
        forms["PEM"] = keygen("-m", "PKCS8", "-ef", key)
    read = {name: read_public_key(text).fingerprint for name, text in forms.items()}
    assert read == dict.fromkeys(forms, fingerprint)
    assert read_public_key(line).comment == "Zoë's laptop"


def test_what_is_not_one_public_key_is_refused_with_its_cause(key):
    line, private = key.with_suffix(".pub").read_text(), key.read_text()
    keygen("-s", key, "-I", "me", key.with_suffix(".pub"))
    for text, cause in [
        (private, "private key"),
        ("".join(private.splitlines()[1:-1]), "private key"),
        (line + private, "private key"),
        ("PuTTY-User-Key-File-3: ssh-ed25519", "private key"),
        (line + line, "more than one"),
        (line[:60], "not a whole public key"),
        (keygen("-lf", key), "not a whole public key"),
        (key.with_name("id-cert.pub").read_text(), "a certificate"),
        ("A" * 10**6, "over 16,000 characters"),
    ]:
        assert cause in refusal(read_public_key, text)


def test_a_weak_key_is_refused(tmp_path):
    assert "too weak" in refusal(read_public_key, make_key(tmp_path / "id", "-t", "rsa", "-b", "1024"))


def test_known_hosts_are_kept_as_openssh_reads_them(key, tmp_path):
    public = " ".join(key.with_suffix(".pub").read_text().split()[:2])
    (file := tmp_path / "known_hosts").write_text(f"hashed.example.org {public}\n")
    keygen("-Hf", file)
    scanned = f"\ufeff# git.example.org:22 SSH-2.0\r\n\r\n[git.example.org]:2222\t{public} a note\r\n"
    file.write_text(read_known_hosts(f"{scanned}{file.read_text()}@cert-authority *.example.net {public}"))
    for host in ("[git.example.org]:2222", "hashed.example.org", "a.example.net"):
        assert public in keygen("-F", host, "-f", file)
    assert "Line 4 " in refusal(read_known_hosts, scanned + public)
    assert "private key" in refusal(read_known_hosts, key.read_text())


@given(
    st.sampled_from(
        [
            "",
            "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5",
            "host ssh-rsa AAAAB3NzaC1yc2EA",
            "---- BEGIN SSH2 PUBLIC KEY ----\n",
            "-----BEGIN PUBLIC KEY-----\n",
        ]
    ),
    st.text(),
)
def test_any_text_is_read_or_refused(start, text):
    refusal(read_public_key, start + text)
    try:
        assert read_known_hosts(start + text) == ""
    except Invalid as error:
        assert error.field == "known_hosts"
