//! The `pki` and `secrets` components that share one world, each with its context.

use std::rc::Rc;

use super::issuer::Issuer;
use crate::clock::Time;
use crate::engine::{Command, Component, Placement, Request, World};
use crate::lifecycle::Context;

/// A component's place in the world is its place here.
pub(super) struct Group<'a> {
    pub(super) members: Vec<Member<'a>>,
    pub(super) components: Vec<Rc<Component>>,
}

#[derive(Clone)]
pub(super) struct Member<'a> {
    pub(super) issuer: &'a Issuer,
    /// A guest works in its root's.
    pub(super) context: Context,
    pub(super) placement: Placement,
}

impl<'a> Group<'a> {
    /// There must be at least one member.
    pub(super) fn new(members: Vec<Member<'a>>) -> Self {
        let components = members
            .iter()
            .map(|member| member.issuer.component.clone())
            .collect();
        Self {
            members,
            components,
        }
    }

    pub(super) fn of(issuer: &'a Issuer, context: &Context) -> Self {
        Self::new(vec![Member {
            issuer,
            context: context.clone(),
            placement: Placement::default(),
        }])
    }

    /// A root takes its followers through a rotation, wherever they stand in the plan.
    pub(super) fn with_guests(mut members: Vec<Member<'a>>) -> Self {
        for root in members.clone() {
            for follower in &root.issuer.followers {
                if members
                    .iter()
                    .all(|member| member.issuer.position != follower.position)
                {
                    let placement = Placement {
                        is_guest: true,
                        has_later_readers: false,
                        ..root.placement
                    };
                    members.push(Member {
                        issuer: follower,
                        context: root.context.clone(),
                        placement,
                    });
                }
            }
        }
        members.sort_by_key(|member| member.issuer.position);
        Self::new(members)
    }

    /// The same group, blind to what a dry run would have written.
    pub(super) fn as_stored(&self) -> Self {
        let blind = |member: &Member<'a>| Member {
            context: member.context.as_stored(),
            ..member.clone()
        };
        Self::new(self.members.iter().map(blind).collect())
    }

    /// For what is done once for all members.
    pub(super) fn context(&self) -> &Context {
        &self.members[0].context
    }

    pub(super) fn request(&self, world: &World, command: &Command) -> Request {
        let placements: Vec<Placement> =
            self.members.iter().map(|member| member.placement).collect();
        Request::new(world, command, &placements, Time::now())
    }

    /// The places of the members that report for themselves.
    pub(super) fn hosts(&self) -> Vec<usize> {
        (0..self.members.len())
            .filter(|place| !self.members[*place].placement.is_guest)
            .collect()
    }
}
