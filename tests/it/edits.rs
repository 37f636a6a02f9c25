//! An edit of the plan has an effect, or is refused. Each field of the schema has a row here.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};
use testbed::{Output, documents, keystrap, repo};

use crate::fixtures::side_by_side;

/// Each row has a field, its value and another, what the change and the removal lead to, and any further fields beside it.
///
/// - `writes`: a Secret changes.
/// - `warns`: nothing changes, and `status` says how what is stored differs, or what has left the plan.
/// - `refused`: exit 2 or 3.
/// - `reports`: `status` shows another name or date.
/// - `inherits`: what is stored stays, since a plan that leaves the field out takes any value. Only for a removal.
const STORED: &str = "
PlanFile.apiVersion | keystrap/v1 | keystrap/v2 | refused | refused
PlanFile.name | p | q | refused | refused
PlanFile.namespace | a | b | writes | writes
PlanFile.schedule | '@yearly' | '0 0 1 2 *' | warns | reports
Component.name | certs | other | reports | refused
Component.namespace | a | b | writes | writes
Pki.privateKey | {size: 384} | {algorithm: Ed25519} | writes | warns
Pki.clusterDomain | a.example | b.example | writes | writes
Pki.authority | {secretName: ca} | {secretName: other} | refused | refused
Pki.certificates | [{secretName: x, profile: client, commonName: x}] | [{secretName: y, profile: client, commonName: x}] | writes | warns
Pki.trust | [{object: cm/x}] | [{object: cm/y}] | writes | warns
Authority.secretName | ca | other | refused | refused
Authority.namespace | a | b | refused | refused
Authority.keys | {cert: a} | {cert: b} | refused | refused
Authority.commonName | a | b | warns | inherits
Authority.subject | {countries: [DE]} | {countries: [FR]} | warns | inherits
Authority.literalSubject | CN=a | CN=b | warns | inherits
Authority.maxPathLen | 1 | 2 | warns | inherits
Authority.privateKey | {size: 384} | {algorithm: Ed25519} | warns | inherits
Authority.duration | 900d | 1000d | warns | reports
Authority.renewBefore | 90d | 100d | reports | reports
Authority.secretTemplate | {labels: {a: a}} | {labels: {b: a}} | writes | writes
Authority.generation | 1 | 2 | writes | inherits
Authority.maxAge | 100d | 200d | reports | reports
Certificate.name | a | b | reports | reports
Certificate.secretName | leaf | other | writes | refused
Certificate.namespace | a | b | writes | writes
Certificate.keys | {cert: a, key: b} | {cert: c, key: d} | writes | writes
Certificate.profile | server | client | writes | refused
Certificate.usages | [server auth] | [client auth] | writes | refused | {profile: ''}
Certificate.usages | [server auth] | [client auth] | writes | writes | {profile: '', isCA: true}
Certificate.commonName | a | b | writes | writes
Certificate.subject | {countries: [DE]} | {countries: [FR]} | writes | writes
Certificate.literalSubject | 'CN=a,OU=a' | CN=b | writes | writes
Certificate.isCA | false | true | writes | inherits
Certificate.maxPathLen | 1 | 2 | writes | writes | {isCA: true}
Certificate.data | {a: a} | {a: b} | writes | warns
Certificate.members | {statefulSet: a, replicas: 1} | {statefulSet: b, replicas: 1} | writes | writes
Certificate.services | [a] | [b] | writes | writes | {commonName: a}
Certificate.dnsNames | [a] | [b] | writes | writes
Certificate.ipAddresses | [127.0.0.1] | [127.0.0.2] | writes | writes
Certificate.uris | ['a://a'] | ['a://b'] | writes | writes
Certificate.emailAddresses | [a@example.org] | [b@example.org] | writes | writes
Certificate.privateKey | {size: 384} | {algorithm: Ed25519} | writes | warns
Certificate.duration | 90d | 100d | writes | writes
Certificate.duration | 5000d | 90d | writes | writes
Certificate.renewBefore | 9d | 10d | reports | reports
Certificate.secretTemplate | {labels: {a: a}} | {labels: {b: a}} | writes | writes
Keys.cert | a | b | writes | writes
Keys.key | a | b | writes | writes
Keys.ca | a | b | writes | writes
Subject.organizations | [a] | [b] | writes | writes
Subject.organizationalUnits | [a] | [b] | writes | writes
Subject.countries | [DE] | [FR] | writes | writes
Subject.provinces | [a] | [b] | writes | writes
Subject.localities | [a] | [b] | writes | writes
Subject.streetAddresses | [a] | [b] | writes | writes
Subject.postalCodes | [a] | [b] | writes | writes
Subject.serialNumber | a | b | writes | writes
Members.statefulSet | a | b | writes | refused | {replicas: 1}
Members.service | b | c | writes | writes | {statefulSet: a, replicas: 1}
Members.replicas | 1 | 2 | writes | refused | {statefulSet: a}
Members.start | 1 | 2 | writes | writes | {statefulSet: a, replicas: 1}
Members.perMember | true | false | writes | writes | {statefulSet: a, replicas: 1}
SecretTemplate.labels | {a: a} | {a: b} | writes | writes
SecretTemplate.annotations | {a: a} | {a: b} | writes | writes
Trust.object | cm/roots | cm/other | writes | refused
Trust.namespace | a | b | writes | writes
Trust.key | a | b | writes | writes
Trust.data | {a: a} | {a: b} | writes | warns
Store.password | changeit | another | writes | writes
Store.alias | a | b | writes | writes
Kubeconfig.server | 'https://a' | 'https://b' | writes | refused
Secrets.items | [{secretName: x, data: {a: a}}, {secretName: y, data: {a: a}}] | [{secretName: x, data: {a: a}}] | warns | reports
Secrets.clusterDomain | a.example | b.example | writes | writes
Item.secretName | item | other | refused | refused
Item.namespace | a | b | writes | writes
Item.secretTemplate | {labels: {a: a}} | {labels: {b: a}} | writes | writes
Item.data | {a: a} | {a: b} | writes | reports
Item.external | false | true | refused | inherits
Generator.random | {} | {length: 16} | warns | refused
Generator.uuid | {} | {a: a} | refused | refused
Generator.privateKey | {} | {size: 384} | warns | refused
Generator.once | {text: a} | {text: b} | warns | refused
Generator.bcrypt | {of: a, cost: 4} | {of: b, cost: 4} | writes | refused
Generator.jwt | {key: $(own)} | {key: $(own)b} | writes | refused
Generator.value | a | b | writes | inherits | {random: {}}
Generator.generation | 1 | 2 | writes | inherits | {random: {}}
Generator.maxAge | 10d | 20d | reports | reports | {random: {}, disposable: true}
Random.length | 16 | 20 | warns | warns
Random.alphabet | hex | alnum | warns | warns
Random.characters | '!?' | '+*' | warns | warns
Random.require | [symbol] | [upper] | warns | warns
Random.bytes | 16 | 20 | warns | warns
Random.encoding | hex | base64 | warns | warns
Random.padding | false | true | warns | warns | {bytes: 16}
PrivateKey.algorithm | Ed25519 | RSA | warns | warns
PrivateKey.size | 384 | 256 | warns | warns
PrivateKey.encoding | PKCS1 | OpenSSH | writes | writes
Once.text | a | b | warns | refused
Once.parts | {a: {random: {}}} | {a: {uuid: {}}} | warns | refused | {text: $(a)}
Bcrypt.of | a | b | writes | refused | {cost: 4}
Bcrypt.cost | 4 | 5 | writes | writes | {of: a}
Bcrypt.user | a | b | writes | writes | {of: a, cost: 4}
Jwt.key | $(own) | $(own)b | writes | refused
Jwt.claims | {a: a} | {a: b} | writes | writes | {key: $(own)}
Jwt.claims | {iat: 1} | {iat: 2} | writes | writes | {key: $(own)}
Jwt.duration | 10d | 20d | writes | writes | {key: $(own)}";

/// These need a cluster, or store nothing and only steer the run that has them. The other tests use them.
const ELSEWHERE: &str = "
PlanFile: components strict
Component: timeout hook pki secrets rollout etcd bundle release migration
Pki: consumers deletionPolicy
PrivateKey: rotationPolicy
Authority: cfssl external overlap ifMissing
Certificate: cfssl
Cfssl: csr config profile
Secrets: consumers deletionPolicy
Item: formerly type
Generator: keyStore trustStore kubeconfig previous formerly disposable confirmed login
Login: postgres mysql user caSecret insecure admin alternate userKey overlap
Database: host port database replicas
Admin: user password
Consumer: object selector namespace reloads evict restartOn gate probes reloadTimeout refresh
Probe: port protocol serverName
Rollout: objects selector replaceOutdated gate
Etcd: members endpoints port clusterDomain clientSecret caSecret keys auth manageMembers newCluster
Auth: enabled users roles
User: name roles
Role: name permissions
Permission: prefix access
Manifests: paths objects adopt
Release: name chart repo version valuesFiles valuesFrom values overrides owner atomic force skipDependencies allowDowngrade pendingTimeout purgeFailedInstall hooks
Migration: release storageNamespace hooks
VersionHook: version chart before after
Action: delete apply patch wait
Delete: object kind name selector namespace orphan
Patch: object kind name selector namespace type patch";

const PLAN: &str = "
apiVersion: keystrap/v1
name: p
components:
  - {name: certs, pki: {authority: {secretName: ca}, certificates: [{secretName: leaf, profile: server, services: [leaf]}], trust: [{object: cm/roots}]}}
  - {name: values, secrets: {items: [{secretName: item, data: {own: {random: {}}, domain: $(CLUSTER_DOMAIN)}}]}}";

/// Where a section stands in that plan.
fn place_of(section: &str) -> String {
    let leaf = "components/0/pki/certificates/0";
    let value = "components/1/secrets/items/0/data/value";
    let field = section[..1].to_lowercase() + &section[1..];
    match section {
        "PlanFile" => String::new(),
        "Component" => "components/0".to_owned(),
        "Pki" => "components/0/pki".to_owned(),
        "Authority" => "components/0/pki/authority".to_owned(),
        "Certificate" => leaf.to_owned(),
        "Keys" | "Subject" | "Members" | "SecretTemplate" => format!("{leaf}/{field}"),
        "Trust" => "components/0/pki/trust/0".to_owned(),
        "Store" => format!("{leaf}/data/value/trustStore"),
        "Kubeconfig" => format!("{leaf}/data/value/kubeconfig"),
        "Secrets" => "components/1/secrets".to_owned(),
        "Item" => "components/1/secrets/items/0".to_owned(),
        "Generator" => value.to_owned(),
        _ => format!("{value}/{field}"),
    }
}

fn plan_with(name: &str, value: Option<&str>, beside: &str) -> String {
    let (section, field) = name.split_once('.').unwrap();
    let mut plan = documents(PLAN).remove(0);
    let mut place = &mut plan;
    for step in place_of(section).split('/').filter(|step| !step.is_empty()) {
        place = match step.parse::<usize>() {
            Ok(index) => &mut place[index],
            Err(_) => &mut place[step],
        };
    }
    let mut fields = place.as_object().cloned().unwrap_or_default();
    fields.extend(documents(beside).remove(0).as_object().cloned().unwrap());
    fields.remove(field);
    fields.extend(value.map(|value| {
        (
            field.to_owned(),
            documents(&format!("[{value}]"))[0][0].clone(),
        )
    }));
    *place = fields.into();
    plan.to_string()
}

fn effect(before: &str, after: &str) -> &'static str {
    let folder = tempfile::tempdir().unwrap();
    let run = |command: &str, plan: &str| {
        keystrap()
            .line(&format!("{command} -f - --dir out -o json"))
            .dir(&folder)
            .stdin(plan)
            .run()
    };
    let first = run("deploy", before).exits(0);
    let second = run("deploy", after);
    let all = |output: &Output, lists: &[&str], fields: &[&str]| {
        let report = output.json();
        let mut found = Vec::new();
        for component in testbed::items(&report["components"]) {
            for row in lists
                .iter()
                .flat_map(|list| testbed::items(&component[list]))
            {
                found.push(json!([
                    component["name"],
                    row.as_str(),
                    Vec::from_iter(fields.iter().map(|field| &row[field]))
                ]));
            }
        }
        found
    };
    let warnings = |output: &Output| all(output, &["warnings"], &[]);
    let rows = |output: &Output| {
        all(
            output,
            &["certificates", "values"],
            &["name", "key", "renewAt", "replaceAt"],
        )
    };
    match second.code {
        2 | 3 => "refused",
        0 if !second.changes().is_empty() => {
            assert_eq!(run("deploy", after).exits(0).changes(), [""; 0], "{after}");
            "writes"
        }
        0 if warnings(&second)
            .iter()
            .any(|warning| !warnings(&first).contains(warning)) =>
        {
            "warns"
        }
        0 if rows(&second) != rows(&first) || warnings(&second) != warnings(&first) => "reports",
        0 => "inherits",
        _ => panic!("{second}"),
    }
}

fn rows() -> Vec<Vec<&'static str>> {
    Vec::from_iter(
        STORED
            .trim()
            .lines()
            .map(|row| Vec::from_iter(row.split(" | "))),
    )
}

#[test]
fn each_change_and_each_removal_of_a_stored_field_ends_as_its_row_says() {
    let rows = rows();
    let wrong = std::sync::Mutex::new(Vec::new());
    side_by_side(rows.chunks(rows.len().div_ceil(2)), |rows| {
        for row in rows {
            let plan = |value: Option<&str>| plan_with(row[0], value, row.get(5).unwrap_or(&"{}"));
            let found = [Some(row[2]), None].map(|value| effect(&plan(Some(row[1])), &plan(value)));
            if found != row[3..5] || found[0] == "inherits" {
                wrong.lock().unwrap().push(format!("{}: {found:?}", row[0]));
            }
        }
    });
    assert_eq!(wrong.into_inner().unwrap(), [""; 0]);
}

#[test]
fn each_field_of_the_schema_has_a_row_or_is_used_by_a_test_on_a_cluster() {
    let schema = keystrap().line("schema").ok().json();
    let mut sections: BTreeMap<String, Value> =
        serde_json::from_value(schema["$defs"].clone()).unwrap();
    sections.insert("PlanFile".to_owned(), schema);
    let mut fields = BTreeSet::new();
    for (section, definition) in &sections {
        let properties = definition["properties"].as_object().into_iter().flatten();
        fields.extend(properties.map(|(field, _)| format!("{section}.{field}")));
    }

    let mut tests = String::new();
    for folder in ["tests/it", "charts/etcd/templates"] {
        let files = fs::read_dir(repo(folder))
            .unwrap()
            .map(|file| file.unwrap().path());
        tests.extend(
            files
                .filter(|file| !file.ends_with("edits.rs"))
                .map(|file| fs::read_to_string(file).unwrap()),
        );
    }
    let mut covered = BTreeSet::from_iter(rows().iter().map(|row| row[0].to_owned()));
    for (section, names) in ELSEWHERE
        .trim()
        .lines()
        .filter_map(|row| row.split_once(": "))
    {
        let is_used = |field: &&str| {
            tests.contains(&format!("{field}:")) || tests.contains(&format!("\"{field}\""))
        };
        covered.extend(
            names
                .split(' ')
                .filter(is_used)
                .map(|field| format!("{section}.{field}")),
        );
    }
    assert_eq!(
        Vec::from_iter(fields.symmetric_difference(&covered)),
        [""; 0]
    );
}
