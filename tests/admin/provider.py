"""A small OpenID Connect provider. It signs in whoever `claims` describes, and asks nothing."""

import base64
import hashlib
import json
import secrets
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

CLIENT_ID, CLIENT_SECRET = "podbay", "the client's secret"


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.issuer = f"http://127.0.0.1:{self.server_port}"
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.claims, self.audience, self.challenges = {}, CLIENT_ID, {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, address = self.server, urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        if address.path == "/.well-known/openid-configuration":
            endpoints = ("authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri")
            self._answer(
                {"issuer": provider.issuer, **{name: f"{provider.issuer}/{name}" for name in endpoints}}
            )
        elif address.path == "/authorization_endpoint":
            provider.challenges[code := secrets.token_hex()] = query["code_challenge"]
            back = urlencode({"code": code, "state": query["state"]})
            self._answer({}, 302, Location=f"{query['redirect_uri']}?{back}")
        elif address.path == "/jwks_uri":
            key = jwt.algorithms.ECAlgorithm.to_jwk(provider.key.public_key(), as_dict=True)
            self._answer({"keys": [{**key, "kid": "only", "alg": "ES256"}]})
        else:
            self._answer(provider.claims)

    def do_POST(self):
        provider = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        challenge = provider.challenges.pop(form["code"], None)
        if (form["client_secret"], proof.decode().rstrip("=")) != (CLIENT_SECRET, challenge):
            return self._answer({"error": "invalid_grant"}, 400)
        claims = {
            **provider.claims,
            "iss": provider.issuer,
            "aud": provider.audience,
            "exp": time.time() + 300,
        }
        id_token = jwt.encode(claims, provider.key, "ES256", {"kid": "only"})
        return self._answer(
            {"access_token": secrets.token_hex(), "token_type": "Bearer", "id_token": id_token}
        )

    def _answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
